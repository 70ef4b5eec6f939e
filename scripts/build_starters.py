"""Trains the starter models and packs them into the package.

    python scripts/build_starters.py DATA WORKDIR [retrieval] [narrative]

DATA holds image_chat/ and coco/. Repeating the command resumes it.
"""

import argparse
import dataclasses
import logging
import shutil
from pathlib import Path

import numpy as np

import imagechat_jax
from imagechat_jax import storage
from imagechat_jax.chat import indexing
from imagechat_jax.chat.subjects import Subjects
from imagechat_jax.data.csv_records import read_csv_records
from imagechat_jax.data.problems import refuse
from imagechat_jax.data.replies import read_replies
from imagechat_jax.features import sentences
from imagechat_jax.presets.common import MINILM, SIGLIP, changed
from imagechat_jax.presets.stored import STARTERS
from imagechat_jax.training.model_folder import ModelFolder, save_part

REPLIES = STARTERS / "replies.tsv"
# What a reply in the style asked for gains: a bonus, and its subject's cosine times a weight.
# They were set by reading replies about COCO's valid photos.
STYLE_BONUS, PHOTO_WEIGHT, REMARK_WEIGHT = 4.0, 450.0, 25.0
# So that the starters fit in 30 MB.
NARROWER = {
    "text.min_count": 2,
    "model.width": 256,
    "model.encoder.width": 256,
    "model.head_width": 512,
}


def pack(workdir: Path, name: str) -> ModelFolder:
    """Copies a model in half precision, without its checkpoints or local paths."""
    trained, target = ModelFolder(workdir), STARTERS / name
    trained.config.data.source = ""
    shutil.rmtree(target, ignore_errors=True)
    for part in trained.part_names:
        result = trained.manifest["parts"][part]["result"]
        save_part(target, trained.config, part, trained.part(part), result, half_precision=True)
    return ModelFolder(target)


def subjects() -> Subjects:
    described = storage.read_json(STARTERS / "subjects.json")
    names = [*described["photos"], *described["remarks"]]
    most = max(len(each) for kind in described.values() for each in kind.values())

    def encoded(kind: str, model: str, wording: str) -> np.ndarray:
        encoder = sentences.open_encoder(model)
        vectors = np.zeros((len(names), most, encoder.width), np.float32)
        texts = [
            wording.format(x) for each in described[kind].values() for x in np.resize(each, most)
        ]
        rows = [names.index(name) for name in described[kind]]
        vectors[rows] = encoder.encode(texts).reshape(len(rows), most, -1)
        return vectors

    rows = read_csv_records(REPLIES, ["subject"], refuse)
    return Subjects(
        PHOTO_WEIGHT * encoded("photos", SIGLIP, "a photo of {}."),
        REMARK_WEIGHT * encoded("remarks", MINILM, "{}"),
        np.array([names.index(row["subject"]) for _, row in rows], np.int32),
    )


def retrieval(data: Path, workdir: Path) -> None:
    config = imagechat_jax.load_config("retrieval:best")
    config.data.source, config.index_replies = str(data / "image_chat"), 0
    imagechat_jax.train(changed(config, NARROWER), workdir)
    starter = pack(workdir, "retrieval")
    index = indexing.build(starter.only_part(), read_replies(REPLIES))
    index = dataclasses.replace(index, style_bonus=STYLE_BONUS, subjects=subjects())
    index.save(starter.path, quantised=True)


def narrative(data: Path, workdir: Path) -> None:
    config = imagechat_jax.load_config("narrative:best")
    config.data.source = str(data / "coco")
    imagechat_jax.train(config, workdir)
    pack(workdir, "narrative")


def main() -> None:
    builders = {"retrieval": retrieval, "narrative": narrative}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("names", nargs="*", default=list(builders))
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    for name in arguments.names:
        builders[name](arguments.data, arguments.workdir / name)


if __name__ == "__main__":
    main()
