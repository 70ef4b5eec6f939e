"""Prepares and loads made-up dialogues, at Image-Chat's size and at a tenth of it.

    python benchmarks/speed/scale.py [--dialogues 200000] [--out OUT] [--loader]

It needs 5 GB in the temporary folder. The table is printed, and written to OUT/scale.md beside
OUT/scale.json. `--loader` times only the loader, at the larger size, and writes nothing. The
status is 1 if a target is missed. See docs/performance.md.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import made_up
import numpy as np
import ours
import report

from imagechat_jax.core import allocator, configs, sharding, storage
from imagechat_jax.core.sections import changed
from imagechat_jax.data import (
    candidates,
    records,  # noqa: F401  Loading TFDS is not the work.
)
from imagechat_jax.data.corpus import from_dialogues
from imagechat_jax.data.dialogues import Dialogue
from imagechat_jax.data.examples import BatchSchedule, sharded_batches
from imagechat_jax.systems.retrieval.task import Retrieval
from imagechat_jax.training.dialogue_task import Photos, Turns

MAX_GROWTH = 12  # Of the preparation time, for ten times the data.
MAX_GIGABYTES = 4
MIN_EXAMPLES_A_SECOND = 250_000
# Examples in the loader's timing, and in its start, when the features' pages are not yet mapped.
LOADED, FIRST_LOADED = 1_000_000, 100_000


def load(task, corpus, folder):
    """Times the trainer's loader on memory-mapped photo features, with no step to wait for."""
    path, shape = folder / "features", (len(corpus.photos), ours.PHOTO_WIDTH)
    made_up.write_features(path, *shape)
    features = np.asarray(np.memmap(path, np.float32, "r", shape=shape))
    examples = task.examples_for(Turns(corpus, Photos(features, np.ones(len(features), bool))))
    size = task.config.train.batch_size
    plan = BatchSchedule(len(examples), size, 1 + LOADED // size, task.config.seed)
    loader = sharded_batches(examples, plan, 0, sharding.make_mesh())
    next(loader)

    def count(batches):
        return sum(int(np.asarray(jax.block_until_ready(b)["mask"]).sum()) for b in batches)

    start, cpu_start = time.perf_counter(), time.process_time()
    loaded = count(itertools.islice(loader, FIRST_LOADED // size))
    first_speed = loaded / (time.perf_counter() - start)
    loaded += count(loader)
    return {
        "examples_a_second": loaded / (time.perf_counter() - start),
        "first_examples_a_second": first_speed,
        "cpu_seconds_a_batch": (time.process_time() - cpu_start) / (plan.steps - 1),
    }


def load_alone(dialogues):
    """Loads the same training turns, without the checks and caches that prepare them."""
    allocator.reuse_freed_memory()
    # Which words a text has does not bear on the time, so no vocabulary is built.
    config = changed(configs.load("retrieval:paper"), {"inputs.photo": False})
    task = Retrieval.for_compiling(config, words=100)
    with tempfile.TemporaryDirectory() as name:
        made_up.write_dialogues(folder := Path(name), dialogues, ["train"])
        said = (
            Dialogue(record["image_hash"], *zip(*record["dialog"], strict=True))
            for record in json.loads((folder / "train.json").read_text())
        )
        found = load(task, from_dialogues(said, config.text.history_turns), folder)
    print(
        f"{found['examples_a_second']:,.0f} examples/s "
        f"({found['first_examples_a_second']:,.0f} over the first {FIRST_LOADED:,}), with "
        f"{found['cpu_seconds_a_batch'] * 1000:.2f} ms of CPU a batch. {report.machine()}."
    )
    return int(found["examples_a_second"] < MIN_EXAMPLES_A_SECOND)


def prepare_and_load(folder):
    """Runs in a process of its own, from an empty cache."""
    allocator.reuse_freed_memory()  # As the commands do, and it bears on the peak.
    os.environ[storage.CACHE_VARIABLE] = str(folder / "cache")
    start = time.perf_counter()
    task = ours.paper_task("retrieval", folder)
    splits = {name: task.examples(name, task.config.data) for name in ("train", "valid", "test")}
    for name in ("valid", "test"):
        candidates.choices(splits[name].info.corpus)
    seconds = time.perf_counter() - start

    speeds = load(task, splits["train"].info.corpus, folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "turns": sum(map(len, splits.values())),
        "preparation_seconds": seconds,
        **speeds,
        "peak_gigabytes": peak * (1 if sys.platform == "darwin" else 1024) / 1e9,
    }


def measure(dialogues):
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, spawn) as pool:
        made_up.write_dialogues(Path(name), dialogues)
        size = sum(path.stat().st_size for path in Path(name).iterdir())
        found = pool.submit(prepare_and_load, Path(name)).result()
    return {"dialogues": dialogues, "json_gigabytes": size / 1e9, **found}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dialogues", type=int, default=200_000, help="the larger size")
    parser.add_argument("--out", type=Path, default=Path("."), help="a folder for the results")
    parser.add_argument("--loader", action="store_true", help="time only the loader")
    arguments = parser.parse_args()
    if arguments.dialogues < 1000:
        parser.error("--dialogues must be 1000 or more")
    if arguments.loader:
        return load_alone(arguments.dialogues)
    # The short run comes twice, so that a drift in the machine's speed does not pass for growth.
    before, full, after = (measure(arguments.dialogues // part) for part in (10, 1, 10))
    small = {name: statistics.mean([before[name], after[name]]) for name in before}
    sizes = [small, full]
    growth = full["preparation_seconds"] / small["preparation_seconds"]
    targets = {
        f"Preparation grows {growth:.1f}x, at most {MAX_GROWTH}x": growth <= MAX_GROWTH,
        f"Memory under {MAX_GIGABYTES} GB": full["peak_gigabytes"] < MAX_GIGABYTES,
        f"Loader at {MIN_EXAMPLES_A_SECOND:,} examples/s or more": all(
            size["examples_a_second"] >= MIN_EXAMPLES_A_SECOND for size in sizes
        ),
    }
    results = {"machine": report.machine(), "sizes": sizes, "targets": targets}
    table = report.scale_table(results)
    report.save(arguments.out, "scale", results, table)
    print(table)
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main())
