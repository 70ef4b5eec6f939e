"""Records what transformers and PEFT make of the tiny SmolVLM, as oracle.npz.

    python tests/vlm/record_oracle.py PEER_PYTHON

benchmarks/parity/set_up.sh provides PEER_PYTHON. Run this again when the tiny model changes.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image

from imagechat_jax.pretrained import llama, smolvlm_files, smolvlm_tiny

HERE = Path(__file__).absolute().parent
LORA = llama.Lora(rank=3, alpha=5, projections=("q_proj", "v_proj", "down_proj"), top_layers=2)
SIZES = {"wide.png": (75, 41), "tall.png": (23, 130)}
WIDE, TALL = ({"type": "image", "file": name} for name in SIZES)
TALK = [
    ["system", ["Be brief."]],
    ["user", [TALL, "what is it?"]],
    ["assistant", ["the red café, no. 12"]],
    ["user", ["Or this ", WIDE, "\n one?"]],
]
CASES = {
    "whole": {"messages": [["user", [WIDE, "what is it?"]]], "tiled": False, "steps": 8},
    "tiled": {"messages": TALK, "tiled": True, "steps": 8},
    "adapted": {"messages": TALK, "tiled": False, "steps": 8, "adapter": "adapter"},
}


def photo(name):
    width, height = SIZES[name]
    coarse = np.random.RandomState(width).randint(0, 256, (5, 7, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.NEAREST)


def adapter(config):
    shapes, random, pairs = smolvlm_files.shapes(config, "decoder"), np.random.RandomState(1), {}
    for name in LORA.projections:
        _, outputs, inputs = shapes["decoder", "blocks", name, "kernel"]
        sizes = {"a": (LORA.rank, inputs), "b": (outputs, LORA.rank)}
        pairs[name] = {
            key: random.normal(0, 0.2, (LORA.top_layers, *size)).astype(np.float32)
            for key, size in sizes.items()
        }
    return pairs


def main(peer_python, folder):
    source = smolvlm_tiny.folder()
    config = smolvlm_files.read_config(source)
    for name in SIZES:
        photo(name).save(folder / name)
    settings, tensors = smolvlm_files.to_peft(config, adapter(config), LORA)
    (folder / "adapter").mkdir()
    (folder / "adapter/adapter_config.json").write_text(json.dumps(settings))
    safetensors.numpy.save_file(tensors, folder / "adapter/adapter_model.safetensors")
    cases = {name: {**case, "source": source} for name, case in CASES.items()}
    (folder / "cases.json").write_text(json.dumps(cases))
    peer = HERE.parents[1] / "benchmarks/parity/vlm_peer.py"
    subprocess.run([peer_python, peer, folder], check=True)
    shutil.copy(folder / "outputs.npz", HERE / "oracle.npz")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
