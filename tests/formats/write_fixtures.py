"""Writes a tiny example of each stored format, and what it gives, to a new folder.

    python tests/formats/write_fixtures.py /tmp/v2 && mv /tmp/v2 tests/formats

A checkpoint notes its own path, hence the detour. Run it once for each new format version,
and keep the examples whose format is new. An earlier version's folder never changes.
"""

import dataclasses
import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import imagechat_jax
from imagechat_jax.cli import main as cli
from imagechat_jax.core.sections import changed
from imagechat_jax.data import synthetic, yfcc
from imagechat_jax.pretrained.image_modes import ImageMode, Table

ENCODER = {"model.encoder.width": 8, "model.encoder.feed_forward": 8}
SHORT = {"train.steps": 4, "train.eval_every": 4, "train.checkpoint_every": 2}
# Unpacked, so that its dropout, and so its resumed loss, does not depend on how rows are packed.
RETRIEVAL = {"model.width": 8, "index_replies": 20, "train.pack": False}
CANDIDATES = ["A red circle.", "What a dull square!"]
SWEEP = """from imagechat_jax import load_config
def get_config():
    return load_config("retrieval:smoke")
def sweep(config):
    yield {"train.steps": 2, "model.encoder.layers": 0, "index_replies": 0}
"""


def train(name, changes, folder):
    imagechat_jax.train(changed(imagechat_jax.load_config(f"{name}:smoke"), changes), folder / name)
    shutil.rmtree(folder / name / "tensorboard")
    return folder / name


def dialogue_models(folder, photo):
    retrieval = train("retrieval", ENCODER | SHORT | RETRIEVAL, folder)
    shutil.rmtree(retrieval / "checkpoints/retrieval/4")
    generative = train("generative", ENCODER | SHORT, folder)
    shutil.rmtree(generative / "checkpoints")
    return {
        "reply": dataclasses.asdict(imagechat_jax.Chatbot(retrieval).reply(photo, "Witty")),
        "ppl": imagechat_jax.evaluate(generative, limit=8)["ppl"],
    }


def split_run(folder):
    """A run on two hosts, whose checkpoint has shards."""
    changes = SHORT | RETRIEVAL | {"model.encoder.layers": 0, "model.encoder.width": 8}
    changes |= {"train.sharding": "full", "index_replies": 0}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-m", "imagechat_jax", "train", "--config=retrieval:smoke"]
    command += [f"--config.{name}={value}" for name, value in changes.items()]
    command += [f"--workdir={folder}/split", "--distributed", f"--coordinator={address}"]
    hosts = [subprocess.Popen([*command, "--processes=2", f"--process_id={n}"]) for n in (0, 1)]
    assert [host.wait() for host in hosts] == [0, 0]
    shutil.rmtree(folder / "split/checkpoints/retrieval/4")
    shutil.rmtree(folder / "split/tensorboard")
    (folder / "split/retrieval.safetensors").unlink()


def narrative_model(folder, photo):
    changes = {}
    for part in imagechat_jax.load_config("narrative:smoke").parts:
        changes |= {f"{part}.{name}": value for name, value in SHORT.items()}
    changes |= {f"{part}.model.width": 8 for part in ("questions", "answers", "attention")}
    changes |= {f"{part}.model.reduce_to": 4 for part in ("regions", "attention")}
    shutil.rmtree((model := train("narrative", changes, folder)) / "checkpoints")
    narrator = imagechat_jax.Narrator(model)
    profile = narrator.remember(imagechat_jax.Profile(), photo, "What is this?", "a circle")
    profile.add("old cars").save(folder / "profile.json")
    return {"answer": dataclasses.asdict(narrator.ask(photo, "What color is the circle?"))}


def conversation(folder, photo):
    talk = imagechat_jax.Conversation(photo, "Witty", model=folder / "retrieval")
    talk.say(), talk.say("I love old cars"), talk.retry(), talk.show(photo)
    talk.save(folder / "conversation.json")


def vlm_model(folder, photo):
    shutil.rmtree((model := train("vlm", SHORT, folder)) / "checkpoints")
    served = imagechat_jax.load_model(model, precision="float32").serve()
    scores = served.score_candidates(Image.open(photo).convert("RGB"), "Witty", [], CANDIDATES)
    return {"candidates": dict(zip(CANDIDATES, scores.tolist(), strict=True))}


def sweep(folder):
    (file := Path("tiny_sweep.py")).write_text(SWEEP)
    cli.run(["sweep", "run", f"--config={file}", f"--workdir={folder}/sweep"])
    file.unlink()
    shutil.rmtree(folder / "sweep/runs")
    (folder / "sweep/plot.png").unlink()


def main(folder):
    folder.mkdir(parents=True)
    photo = shutil.copy(synthetic.folder() / "images/test_000.png", folder / "photo.png")
    expected = dialogue_models(folder, photo) | narrative_model(folder, photo)
    expected |= vlm_model(folder, photo)
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    conversation(folder, photo)
    sweep(folder)
    split_run(folder)
    ImageMode("resnet18", folder / "image_mode").add([Table(["abc"], np.full((1, 512), 0.5))])
    with yfcc.dead_photos(folder / "dead_photos.json", "https://example.org/") as dead:
        dead.add("abcdef")
    for path in [*folder.glob("*/.lock"), *folder.glob("*/metrics.jsonl")]:
        path.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
