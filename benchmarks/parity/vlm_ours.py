"""Our SmolVLMs with their real weights, in float32, on crops of the photo in several shapes."""

import json

import jax
import numpy as np

from imagechat_jax.decoding import Options
from imagechat_jax.pretrained import smolvlm, smolvlm_files
from imagechat_jax.pretrained.smolvlm_inputs import Message
from imagechat_jax.systems.vlm.engine import Engine

QUESTION, STEPS, LIMIT = "What is in this photo? Name 2 things.", 16, 1e-3
CASES = [  # The model, the photo's size, and whether it is tiled.
    ("SmolVLM-256M-Instruct", (333, 500), False),
    ("SmolVLM-256M-Instruct", (601, 263), True),
    ("SmolVLM-256M-Instruct", (121, 577), True),
    ("SmolVLM-500M-Instruct", (640, 427), False),
    ("SmolVLM2-500M-Video-Instruct", (480, 480), False),
]


def prepare(folder):
    cases = {}
    for number, (model, size, tiled) in enumerate(CASES):
        content = [{"type": "image", "file": f"{number}.png"}, QUESTION]
        source, messages = f"HuggingFaceTB/{model}", [["user", content]]
        cases[number] = {"source": source, "messages": messages, "tiled": tiled, "steps": STEPS}
        cases[number]["crop"] = size
    (folder / "cases.json").write_text(json.dumps(cases))


def compare(folder, photo):
    theirs = np.load(folder / "outputs.npz")
    for number, (model, size, tiled) in enumerate(CASES):
        label, source = f"{model}, {size[0]}x{size[1]}{' tiled' * tiled}", f"HuggingFaceTB/{model}"
        ids, reply, logits = (theirs[f"{number}/{key}"] for key in ("ids", "reply", "logits"))
        engine = Engine(source, "float32")
        config, seen = engine.config, engine.see(folder / f"{number}.png", tiled)
        prompt = engine.tokenizer.prompt([Message("user", [seen, QUESTION])])
        yield f"{label}, prompt", prompt.ids, ids
        options = Options("greedy", max_length=STEPS + 1, min_length=0, block_ngram=0)
        ours = engine.reply(prompt, options).ids
        yield f"{label}, greedy text", ours, reply[reply != engine.tokenizer.end]
        del engine

        row = np.concatenate([ids, reply[:-1]])[None]
        ends, positions = np.full_like(row, row.size), np.arange(row.size)[None]
        rows = smolvlm.Rows(row, ends, positions, row < 0, seen.tokens[None])
        params = {"params": {"decoder": smolvlm_files.read_params(source, config, "decoder")}}
        apply = jax.jit(smolvlm.SmolVLM(config).apply, static_argnames="method")
        gap = np.abs(apply(params, rows, method="logits")[0, len(ids) - 1 :] - logits).max()
        yield f"{label}, logits {gap:.1e} apart", [gap <= LIMIT], [True]
