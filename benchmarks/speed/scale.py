"""Prepares and loads made-up dialogues, at Image-Chat's size and at a tenth of it.

    python benchmarks/speed/scale.py [--dialogues 200000] [--out OUT]

It needs 5 GB in the temporary folder. The table is printed, and written to OUT/scale.md beside
OUT/scale.json. The status is 1 if a target is missed. See docs/performance.md.
"""

import argparse
import itertools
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

from imagechat_jax.core import allocator, sharding, storage
from imagechat_jax.data import (
    candidates,
    records,  # noqa: F401  Loading TFDS is not the work.
)
from imagechat_jax.data.examples import BatchSchedule, sharded_batches
from imagechat_jax.training.dialogue_task import Photos, Turns

MAX_GROWTH = 12  # Of the preparation time, for ten times the data.
MAX_GIGABYTES = 4
MIN_EXAMPLES_A_SECOND = 50_000
LOADED = 100_000  # Examples in one timing of the loader.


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

    corpus, path = splits["train"].info.corpus, folder / "features"
    shape = (len(corpus.photos), ours.PHOTO_WIDTH)
    made_up.write_features(path, *shape)
    features = np.asarray(np.memmap(path, np.float32, "r", shape=shape))
    examples = task.examples_for(Turns(corpus, Photos(features, np.ones(len(features), bool))))
    plan = BatchSchedule.of(task.config, len(examples))
    loader = sharded_batches(examples, plan, 0, sharding.make_mesh())
    next(loader)
    start, loaded = time.perf_counter(), 0
    for batch in itertools.islice(loader, LOADED // plan.batch_size):
        loaded += int(np.sum(np.asarray(jax.block_until_ready(batch)["mask"])))
    speed = loaded / (time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "turns": sum(map(len, splits.values())),
        "preparation_seconds": seconds,
        "examples_a_second": speed,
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
    arguments = parser.parse_args()
    if arguments.dialogues < 1000:
        parser.error("--dialogues must be 1000 or more")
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
