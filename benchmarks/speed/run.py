"""Times this package and its peers on the same work, taking turns.

    python benchmarks/speed/run.py --peer_python PYTHON --data IMAGE_CHAT [ROW ...]
    python benchmarks/speed/run.py --gpu --bfloat16 --data IMAGE_CHAT

PYTHON has torch, parlai, transformers and faiss. Without it, only our side is timed. The tables
are printed, and written to OUT/speed.md beside OUT/speed.json. See docs/performance.md.
"""

import argparse
import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import ours
import report
import timing

from imagechat_jax.core import allocator
from imagechat_jax.errors import UserError

# Timed calls after the warm-up. ParlAI's retrieval step is by far the longest.
REPEATS = {"retrieval": 5, "generative": 40, "beam": 20, "resnet": 15, "search": 50}
HAVE_BFLOAT16 = ("retrieval", "generative", "beam")


@contextlib.contextmanager
def peer_side(arguments, row, job, outputs):
    """Starts the peer, and yields a function that has it make one timed call."""
    command = [arguments.peer_python, Path(__file__).with_name("peer.py"), row]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder:
        job = {**job, "device": "cuda" if arguments.gpu else "cpu"}
        Path(folder, "job.json").write_text(json.dumps(job))
        with subprocess.Popen([*command, folder], **pipes) as peer:

            def call(number):
                with contextlib.suppress(BrokenPipeError):
                    os.write(peer.stdin.fileno(), b"%d\n" % number)
                if not (answer := peer.stdout.readline()):
                    sys.exit(f"The peer failed on {row}. docs/performance.md says what it needs.")
                took = json.loads(answer)
                outputs.append(took.pop("output"))
                return took

            yield call


def side_by_side(arguments, row, work, repeats):
    """Returns the timing of `ours`, and of `peer` if there is one."""
    if not arguments.peer_python:
        return {"ours": alone(work, repeats)}
    call, theirs = functools.partial(timing.call, work.run), []
    with peer_side(arguments, row, {**work.job, "repeats": repeats}, theirs) as peer:
        # The peer goes first, so that its start-up is over before we are timed.
        took = timing.in_turns({"peer": peer, "ours": call}, repeats)
    if work.outputs:
        message = f"The two sides of {row} disagree."
        np.testing.assert_allclose(work.outputs, theirs, 0, 1e-2, err_msg=message)
    return took


def alone(work, repeats):
    return timing.in_turns({"ours": functools.partial(timing.call, work.run)}, repeats)["ours"]


def matrix_rates(arguments):
    """Returns the best rates of a square product, in FLOP/s."""
    size, repeats = 8192 if arguments.gpu else 2048, 15
    work = ours.matrix(size, "float32")
    took = side_by_side(arguments, "matrix", work, repeats)
    rates = {"float32": work.flops / min(took["ours"]["each"])}
    if "peer" in took:
        rates["float32_peer"] = 2 * size**3 / min(took["peer"]["each"])
    if arguments.bfloat16:
        rates["bfloat16"] = work.flops / min(alone(ours.matrix(size, "bfloat16"), repeats)["each"])
    return rates


def time_row(arguments, row):
    repeats = arguments.repeats or REPEATS[row]
    work = getattr(ours, row)(arguments, repeats)
    took = side_by_side(arguments, row, work, repeats)
    if arguments.bfloat16 and row in HAVE_BFLOAT16:
        with jax.default_matmul_precision(None):
            took["bfloat16"] = alone(getattr(ours, row)(arguments, repeats, "bfloat16"), repeats)
    return {"items": work.items, "flops": work.flops, **took}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", default=list(REPEATS), help=f"of {', '.join(REPEATS)}")
    parser.add_argument("--data", required=True, type=Path, help="a folder of Image-Chat")
    parser.add_argument("--photos", type=Path, help="JPEG files; DATA/yfcc_images by default")
    parser.add_argument("--peer_python", help="the peers' interpreter")
    parser.add_argument("--out", type=Path, default=Path("."), help="a folder for the results")
    parser.add_argument("--repeats", type=int, default=0, help="timed calls in every row")
    parser.add_argument("--gpu", action="store_true", help="run both sides on a GPU")
    parser.add_argument("--bfloat16", action="store_true", help="time our bfloat16 too")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(REPEATS):
        parser.error(f"there is no row {unknown.pop()}")
    if arguments.peer_python and not shutil.which(arguments.peer_python):
        parser.error(f"--peer_python: there is no program {arguments.peer_python}")
    if arguments.repeats < 0:
        parser.error("--repeats cannot be negative")
    return arguments


def main():
    arguments = parse_arguments()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peer needs memory too.
    jax.config.update("jax_enable_compilation_cache", False)
    jax.config.update("jax_default_matmul_precision", "highest")  # Not TF32, on a GPU.
    if not arguments.gpu:
        jax.config.update("jax_platforms", "cpu")
    allocator.reuse_freed_memory()  # As the commands do.
    if arguments.gpu and jax.default_backend() != "gpu":
        raise SystemExit("JAX finds no GPU. Install jax[cuda12], and unset JAX_PLATFORMS.")
    results = {"machine": report.machine(), "matrix_rates": matrix_rates(arguments), "rows": {}}
    for row in arguments.rows:
        print(f"Timing {row}", file=sys.stderr, flush=True)
        results["rows"][row] = time_row(arguments, row)
        tables = report.speed_tables(results)
        report.save(arguments.out, "speed", results, tables)
    print(tables)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))
