"""Our side of a row as another checkout has it: `python before.py CHECKOUT ROW FOLDER`.

The package and the row's code are both that checkout's. It answers calls as peer.py does, with
the size of its work as the output.
"""

import argparse
import importlib
import json
import sys
from pathlib import Path


def serve(checkout, row, folder):
    sys.path[:1] = [str(checkout / "benchmarks/speed"), str(checkout)]
    run = importlib.import_module("run")
    if not Path(sys.modules["imagechat_jax"].__file__).is_relative_to(checkout):
        sys.exit(f"{checkout} holds no imagechat_jax.")
    job = json.loads(Path(folder, "job.json").read_text())
    run.jax.config.update("jax_enable_compilation_cache", False)
    for name, value in job["jax"].items():
        run.jax.config.update(name, value)
    run.allocator.reuse_freed_memory()
    paths = {name: path and Path(path) for name, path in job["paths"].items()}
    if not hasattr(run.ours, row):
        sys.exit(f"{checkout} has no row {row}.")
    work = getattr(run.ours, row)(argparse.Namespace(**paths, **job["options"]), job["repeats"])
    for line in sys.stdin:
        took = run.timing.call(work.run, int(line))
        print(json.dumps({**took, "output": [work.items, work.flops]}), flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]).resolve(), *sys.argv[2:])
