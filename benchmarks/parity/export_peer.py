"""Opens each exported folder as its users would, with the folder's own processor and template."""

import json
import sys
from pathlib import Path

import numpy as np
import peft
import torch
import transformers
from PIL import Image


def open_model(path):
    load = transformers.AutoModelForImageTextToText.from_pretrained
    if path.suffix == ".transformers":
        model, report = load(path, output_loading_info=True)
        assert model.dtype == torch.float32 and not any(report.values()), report
        return model, {}
    adapter = peft.PeftConfig.from_pretrained(path)
    base = load(adapter.base_model_name_or_path, revision=adapter.revision, dtype=torch.float32)
    # An adapter takes its base's settings, which let it write special tokens. We never do.
    merged = transformers.GenerationConfig.from_pretrained(path.with_suffix(".transformers"))
    return peft.PeftModel.from_pretrained(base, path), {"generation_config": merged}


@torch.no_grad()
def main(folder, photo):
    job, outputs = json.loads((folder / "job.json").read_text()), {}

    def content(parts):
        if isinstance(parts, str):
            return parts
        return [{"type": "text", "text": part} if part else {"type": "image"} for part in parts]

    messages = [{"role": role, "content": content(parts)} for role, parts in job["talk"]]
    for name in job["exports"]:
        processor = transformers.AutoProcessor.from_pretrained(folder / name)
        text = processor.apply_chat_template(messages, add_generation_prompt=True)
        inputs = processor(text=text, images=[Image.open(photo)], return_tensors="pt")
        model, settings = open_model(folder / name)
        steps = dict.fromkeys(("min_new_tokens", "max_new_tokens"), job["steps"])
        prompt, written = inputs["input_ids"][0], model.generate(**inputs, **settings, **steps)[0]
        outputs |= {f"{name}/prompt": prompt, f"{name}/reply": written[len(prompt) :]}
    np.savez(folder / "outputs.npz", **outputs)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
