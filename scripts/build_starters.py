"""Trains the starter models and packs them into the package.

    python scripts/build_starters.py DATA WORKDIR [companion] [retrieval] [narrative]

DATA holds image_chat/, coco/, aokvqa/ and visdial/. Repeating the command resumes it.
"""

import argparse
import logging
import shutil
from pathlib import Path
from types import ModuleType

import companion_first_round
import companion_second_round
import companion_third_round

import imagechat_jax
from imagechat_jax.core import allocator
from imagechat_jax.core.manifest import STARTERS
from imagechat_jax.core.sections import changed
from imagechat_jax.pretrained import owlvit_files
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


COMPANION = {
    "decoding.guidance": 0.4,  # Chosen on openers about COCO's valid photos.
    "decoding.guide_answers": False,
    "decoding.block_ending_ngram": 3,
    "model.detector": owlvit_files.BASE,
    "model.untuned_answers": True,
    "model.lora.top_layers": 18,
    "train.row_length": 816,  # Two photos, with all that is said of them.
    "train.learning_rate": 6e-4,
    "train.warmup": 0.03,
    "train.checkpoint_every": 20,
    "train.log_every": 10,
}
SECOND_ROUND = {"decoding.drafts": True, "train.learning_rate": 5e-4}
THIRD_ROUND = {"decoding.drafts": True, "train.learning_rate": 3e-4, "train.row_length": 640}


def pack(workdir: Path, target: Path) -> ModelFolder:
    """Copies a model in half precision, without its checkpoints or local paths."""
    trained = ModelFolder(workdir)
    trained.config.data.update(source="", images="")
    trained.config.init.model = ""
    if "mixture" in trained.config.data:
        trained.config.data.mixture = type(trained.config.data.mixture)()
    shutil.rmtree(target, ignore_errors=True)
    for part in trained.part_names:
        result = trained.manifest["parts"][part]["result"]
        save_part(target, trained.config, part, trained.part(part), result, half_precision=True)
    return ModelFolder(target)


def tune(data: Path, workdir: Path, mixture: ModuleType, changes: dict, parent: str) -> str:
    """Trains one round of the companion, and returns its model folder."""
    source, run = workdir / "mixture", workdir / "run"
    if not run.exists():
        mixture.write(data, source)
    config = imagechat_jax.load_config("vlm:small")
    config.data.update(source=str(source), images=str(data))
    if share := getattr(mixture, "NEWS_SHARE", 0):
        config.data.mixture = ((str(source / "news"), share),)
    config.init.model = parent
    imagechat_jax.train(changed(config, COMPANION | changes), run)
    return str(run)


def companion(data: Path, workdir: Path) -> None:
    run = tune(data, workdir / "first", companion_first_round, {}, "")
    run = tune(data, workdir / "second", companion_second_round, SECOND_ROUND, run)
    run = tune(data, workdir / "third", companion_third_round, THIRD_ROUND, run)
    pack(Path(run), STARTERS / "companion")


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
    builders = {"companion": companion, "retrieval": retrieval, "narrative": narrative}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("names", nargs="*", default=list(builders))
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    allocator.reuse_freed_memory()
    for name in arguments.names:
        builders[name](arguments.data, arguments.workdir / name)


if __name__ == "__main__":
    main()
