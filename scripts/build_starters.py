"""Trains the starter models and packs them into the package.

    python scripts/build_starters.py DATA WORKDIR [retrieval] [narrative]

DATA holds image_chat/ and coco/. Repeating the command resumes it.
"""

import argparse
import logging
import shutil
from pathlib import Path

import imagechat_jax
from imagechat_jax.core.manifest import STARTERS
from imagechat_jax.core.sections import changed
from imagechat_jax.systems.retrieval.index import Index
from imagechat_jax.training.model_folder import ModelFolder, save_part

STYLE_BONUS = 4.0  # Set by reading replies about COCO's valid photos.
# So that the starters fit in 30 MB.
NARROWER = {
    "text.min_count": 2,
    "model.width": 256,
    "model.encoder.width": 256,
    "model.head_width": 512,
}


def pack(workdir: Path, target: Path) -> ModelFolder:
    """Copies a model in half precision, without its checkpoints or local paths."""
    trained = ModelFolder(workdir)
    trained.config.data.source = ""
    shutil.rmtree(target, ignore_errors=True)
    for part in trained.part_names:
        result = trained.manifest["parts"][part]["result"]
        save_part(target, trained.config, part, trained.part(part), result, half_precision=True)
    return ModelFolder(target)


def retrieval(data: Path, workdir: Path) -> None:
    config = imagechat_jax.load_config("retrieval:best")
    config.data.source, config.index_replies = str(data / "image_chat"), 0
    imagechat_jax.train(changed(config, NARROWER), workdir)
    # `index` writes to no starter, so it works on a packed copy.
    packed = pack(workdir, workdir / "packed")
    imagechat_jax.index(
        packed.path,
        replies=STARTERS / "replies.tsv",
        subjects=STARTERS / "subjects.json",
        style_bonus=STYLE_BONUS,
    )
    index = Index.load(packed.path, packed.only_part().checksum)
    index.save(pack(workdir, STARTERS / "retrieval").path, quantised=True)


def narrative(data: Path, workdir: Path) -> None:
    config = imagechat_jax.load_config("narrative:best")
    config.data.source = str(data / "coco")
    imagechat_jax.train(config, workdir)
    pack(workdir, STARTERS / "narrative")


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
