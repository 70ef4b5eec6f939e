"""Models with random LoRA terms, exported both ways by `imagechat convert`."""

import json

import jax
import numpy as np
from command import imagechat

from imagechat_jax import decoding, registry
from imagechat_jax.core import configs
from imagechat_jax.core.sections import changed
from imagechat_jax.pretrained.smolvlm_inputs import Message
from imagechat_jax.systems.vlm.engine import Engine
from imagechat_jax.training.model_folder import ModelFolder, save_part
from imagechat_jax.training.task import TrainedPart

# Each base, and a spread of the terms that changes its text.
BASES = {"tiny": ("tiny", 0.2), "256M": ("hf://HuggingFaceTB/SmolVLM-256M-Instruct", 0.08)}
FORMATS, STEPS = ("peft", "transformers"), 16
# None is the photo.
TALK = [
    ["system", "Be kind."],
    ["user", [None, "What is this?"]],
    ["assistant", "A photo."],
    ["user", "Describe it.\nReply in this style: Witty."],
]


def write_model(folder, base, spread):
    config, random = (
        changed(configs.load("vlm:small"), {"model.base": base}),
        np.random.RandomState(0),
    )
    config.train.row_length = 128
    task = registry.lookup("task", "vlm").prepare(config)
    shapes = jax.eval_shape(task.initial_variables, jax.random.key(0))
    variables = jax.tree.map(lambda x: random.normal(0, spread, x.shape).astype(x.dtype), shapes)
    save_part(folder, config, "vlm", TrainedPart(task, variables, "", np.zeros(0, np.uint64)), {})


def prepare(folder):
    for name, base in BASES.items():
        write_model(folder / name, *base)
        for to in FORMATS:
            imagechat("convert", folder / name, folder / f"{name}.{to}", f"--to={to}")
    exports = [f"{name}.{to}" for name in BASES for to in FORMATS]
    (folder / "job.json").write_text(json.dumps({"exports": exports, "talk": TALK, "steps": STEPS}))


def greedy(engine, photo):
    seen = engine.see(photo)
    messages = [
        Message(role, parts if isinstance(parts, str) else [part or seen for part in parts])
        for role, parts in TALK
    ]
    prompt = engine.tokenizer.prompt(messages)
    options = decoding.Options("greedy", max_length=STEPS + 1, min_length=STEPS, block_ngram=0)
    return prompt.ids, engine.reply(prompt, options).ids


def compare(folder, photo):
    theirs = np.load(folder / "outputs.npz")
    for name in BASES:
        task, variables, *_ = ModelFolder(folder / name).only_part()
        prompt, reply = greedy(
            Engine(task.source, "float32", variables["params"], task.lora), photo
        )
        untuned = greedy(Engine(task.source, "float32"), photo)[1]
        yield f"{name}, the terms change the text", [reply != untuned], [True]
        for to in FORMATS:
            yield f"{name} in {to}, prompt", prompt, theirs[f"{name}.{to}/prompt"]
            yield f"{name} in {to}, greedy text", reply, theirs[f"{name}.{to}/reply"]
