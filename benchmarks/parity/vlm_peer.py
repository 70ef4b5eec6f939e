"""SmolVLM in transformers and PEFT, from photo files and messages, for each of cases.json."""

import json
import sys
from pathlib import Path

import numpy as np
import peft
import torch
import transformers
from PIL import Image, ImageOps

TEMPLATE_OF = "HuggingFaceTB/SmolVLM-256M-Instruct"


def open_processor(source, model):
    """Takes Pillow's resizing over torchvision's, which rounds a few pixels differently."""
    kind = {"idefics3": "Idefics3", "smolvlm": "SmolVLM"}[model.config.model_type]
    photos = getattr(transformers, f"{kind}ImageProcessorPil").from_pretrained(source)
    vision = model.config.vision_config
    per_tile = (vision.image_size // vision.patch_size // model.config.scale_factor) ** 2
    # The tiny model has no template of its own.
    owner = TEMPLATE_OF if Path(source).is_dir() else source
    template = transformers.utils.cached_file(owner, "chat_template.json")
    return transformers.Idefics3Processor(
        photos,
        transformers.PreTrainedTokenizerFast(
            tokenizer_file=transformers.utils.cached_file(source, "tokenizer.json")
        ),
        image_seq_len=per_tile,
        chat_template=json.loads(Path(template).read_text())["chat_template"],
    )


def run(case, folder):
    model, report = transformers.AutoModelForImageTextToText.from_pretrained(
        case["source"], dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    processor = open_processor(case["source"], model)
    if "adapter" in case:
        model = peft.PeftModel.from_pretrained(model, folder / case["adapter"])
    messages, photos = [], []
    for role, parts in case["messages"]:
        content = [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]
        messages.append({"role": role, "content": content})
        photos += [Image.open(folder / p["file"]) for p in parts if not isinstance(p, str)]
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    inputs = processor(
        text=text, images=photos, do_image_splitting=case["tiled"], return_tensors="pt"
    )
    tokenizer = processor.tokenizer
    end = tokenizer.convert_tokens_to_ids("<end_of_utterance>")
    written = model.eval().generate(
        **inputs,
        do_sample=False,
        max_new_tokens=case["steps"],
        eos_token_id=end,
        suppress_tokens=sorted(tokenizer.added_tokens_decoder.keys() - {end}),
        use_cache=True,
        output_logits=True,
        return_dict_in_generate=True,
    )
    ids = inputs["input_ids"][0]
    return {
        "ids": ids,
        "reply": written.sequences[0, len(ids) :],
        "logits": torch.cat(written.logits),
    }


@torch.no_grad()
def main(folder, photo=None):
    outputs = {}
    for name, case in json.loads((folder / "cases.json").read_text()).items():
        if "crop" in case:
            ImageOps.fit(Image.open(photo), tuple(case["crop"])).save(folder / f"{name}.png")
        outputs |= {f"{name}/{key}": value.numpy() for key, value in run(case, folder).items()}
    np.savez_compressed(folder / "outputs.npz", **outputs)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
