"""Usage: python benchmarks/trace_example.py [--backbone=NAME] [--functions]

Lists the package's files whose functions run while `imagechat train --config=retrieval:paper`
goes from a data file to its first loss, on a cold cache. What runs during an import is left out.
To trace another checkout, put it first on PYTHONPATH.
"""

import argparse
import collections
import json
import sys
import tempfile
import threading
from pathlib import Path
from types import FrameType
from typing import Any

from PIL import Image

import imagechat_jax
from imagechat_jax.cli import main

PACKAGE = f"{Path(imagechat_jax.__file__).parent}/"
TINY = {"model.encoder.layers": 1, "model.encoder.feed_forward": 8, "train.steps": 1}


class Tracer:
    """Notes each file's functions, `before` the data file is opened and `after`."""

    def __init__(self, data_file: Path) -> None:
        self.before: dict[str, dict[str, None]] = collections.defaultdict(dict)
        self.after: dict[str, dict[str, None]] = collections.defaultdict(dict)
        self._data_file, self._noted = str(data_file), self.before

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and str(arguments[0]) == self._data_file:
            self._noted = self.after

    def call(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if not code.co_filename.startswith(PACKAGE):
            return None
        functions = self._noted.get(name := code.co_filename.removeprefix(PACKAGE), ())
        if code.co_qualname not in functions and not _is_importing(frame):
            self._noted[name][code.co_qualname] = None
        return _stop_at_return if code.co_qualname == "Retrieval.loss" else None


class FirstLoss(BaseException):
    """Ends the command."""


def _stop_at_return(frame: FrameType, event: str, _: Any) -> Any:
    if event == "return":
        raise FirstLoss
    return _stop_at_return


def _is_importing(frame: FrameType | None) -> bool:
    while frame and "importlib._bootstrap" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None


def trace(folder: Path, backbone: str) -> Tracer:
    (folder / "data/images").mkdir(parents=True)
    for colour in (colours := ("red", "blue")):
        Image.new("RGB", (64, 64), colour).save(folder / f"data/images/{colour}.jpg")
    records = [
        {"image_hash": colour, "dialog": [["Sweet", f"So {colour}!"], ["Witty", f"Too {colour}."]]}
        for colour in colours
    ]
    (data_file := folder / "data/train.json").write_text(json.dumps(records))
    changes = {**TINY, "data.source": folder / "data", "backbone.name": backbone}
    argv = ["train", "--config=retrieval:paper", f"--workdir={folder}/run"]
    argv += [f"--cache_dir={folder}/cache", *(f"--config.{k}={v}" for k, v in changes.items())]
    tracer = Tracer(data_file)
    sys.addaudithook(tracer.audit)
    threading.settrace(tracer.call)
    sys.settrace(tracer.call)
    try:
        main.run(argv)
    except FirstLoss:
        return tracer
    finally:
        sys.settrace(None)
    sys.exit("The command ended before it computed a loss.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--backbone", default="timm/resnet50.a1_in1k")
    parser.add_argument("--functions", action="store_true", help="Also name the functions.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        traced = trace(Path(scratch).resolve(), options.backbone)
    for file, called in traced.after.items():
        print(file, *(called if options.functions else ()))
    print("Only before the data file:", *(f for f in traced.before if f not in traced.after))
    everything = traced.before.keys() | traced.after.keys()
    print(f"{len(traced.after)} files from the data file on; {len(everything)} with start-up.")
