"""Times this package and its peers on the same work, taking turns.

    python benchmarks/speed/run.py --peer_python PYTHON --data IMAGE_CHAT [ROW ...]
    python benchmarks/speed/run.py --before CHECKOUT --data IMAGE_CHAT [ROW ...]
    python benchmarks/speed/run.py --gpu --bfloat16 --data IMAGE_CHAT

PYTHON has the peers, which parity/set_up.sh installs. Without it, only our side is timed. The
tables are printed, and written to OUT/speed.md beside OUT/speed.json. See docs/performance.md.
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

from imagechat_jax.core import allocator, storage
from imagechat_jax.errors import UserError

HERE = Path(__file__).absolute().parent
# Timed calls after the warm-up.
REPEATS = {"retrieval": 5, "generative": 40, "beam": 20, "resnet": 15, "search": 50}
REPEATS |= {"tile": 7, "decode": 5, "decode_int8": 9, "lora": 5}
HAVE_BFLOAT16 = ("retrieval", "generative", "beam")
# The peers get all cores too, and keep freed memory as `allocator.reuse_freed_memory` has us do.
EQUAL_TERMS = {
    "OMP_NUM_THREADS": str(report.cores()),
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(10**11),
}


@contextlib.contextmanager
def other_process(command, job, environment, outputs=None):
    """Starts peer.py or before.py, and yields a function that has it make one timed call."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.json").write_text(json.dumps(job, default=str))
        with subprocess.Popen([*command, folder], env=os.environ | environment, **pipes) as process:

            def call(number):
                with contextlib.suppress(BrokenPipeError):
                    os.write(process.stdin.fileno(), b"%d\n" % number)
                if not (answer := process.stdout.readline()):
                    sys.exit(f"{command[1].name} failed on {command[-1]}.")
                took = json.loads(answer)
                if outputs is not None:
                    outputs.append(took.pop("output"))
                return took

            yield call


def before_side(arguments, row, repeats):
    paths = {"data": arguments.data, "photos": arguments.photos}
    job = {"paths": paths, "vlm": arguments.vlm, "repeats": repeats, "jax": settings(arguments)}
    # The two may disagree on what a cache entry holds.
    cache = {storage.CACHE_VARIABLE: str(storage.cache_dir("before"))}
    return other_process([sys.executable, HERE / "before.py", arguments.before, row], job, cache)


def side_by_side(arguments, row, work, repeats, before=None):
    """Returns the timing of `ours`, and of `peer` and `before` if there are such."""
    sides, theirs = {"before": before} if before else {}, []
    with contextlib.ExitStack() as stack:
        if arguments.peer_python:
            job = {**work.job, "repeats": repeats, "device": "cuda" if arguments.gpu else "cpu"}
            job["llama_bench"] = arguments.llama_bench
            command = [arguments.peer_python, HERE / "peer.py", row]
            sides["peer"] = stack.enter_context(other_process(command, job, EQUAL_TERMS, theirs))
        # The others go first, so that their start-up is over before we are timed.
        took = timing.in_turns({**sides, "ours": functools.partial(timing.call, work.run)}, repeats)
    if theirs and work.outputs:
        gap = np.abs(np.subtract(work.outputs, theirs[: len(work.outputs)])).max()
        took |= {"gap": float(gap), "agrees": bool(gap <= work.tolerance)}
    return took


def alone(work, repeats):
    return timing.in_turns({"ours": functools.partial(timing.call, work.run)}, repeats)["ours"]


def bfloat16_rate(size):
    """Returns the best rate of a square product, in FLOP/s."""
    work = ours.matrix(size, "bfloat16")
    return work.flops / min(alone(work, 15)["each"])


def time_row(arguments, row):
    repeats = arguments.repeats or REPEATS[row]
    other = before_side(arguments, row, repeats) if arguments.before else contextlib.nullcontext()
    with other as before:  # It gets ready while we do.
        work = getattr(ours, row)(arguments, repeats)
        took = side_by_side(arguments, row, work, repeats, before)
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
    parser.add_argument("--llama_bench", default="llama-bench", help="llama.cpp's benchmark")
    parser.add_argument("--before", type=Path, help="another checkout, to take turns with this")
    parser.add_argument("--vlm", default=ours.SMOLVLM, help="the SmolVLM of the last four rows")
    parser.add_argument("--out", type=Path, default=Path("."), help="a folder for the results")
    parser.add_argument("--repeats", type=int, default=0, help="timed calls in every row")
    parser.add_argument("--gpu", action="store_true", help="run both sides on a GPU")
    parser.add_argument("--bfloat16", action="store_true", help="time our bfloat16 too")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(REPEATS):
        parser.error(f"there is no row {unknown.pop()}")
    if arguments.peer_python and not shutil.which(arguments.peer_python):
        parser.error(f"--peer_python: there is no program {arguments.peer_python}")
    needs_llama = arguments.peer_python and "decode_int8" in arguments.rows
    if needs_llama and not shutil.which(arguments.llama_bench):
        parser.error("decode_int8 needs llama.cpp's llama-bench, on PATH or as --llama_bench")
    if arguments.before and not (arguments.before / "benchmarks/speed/run.py").is_file():
        parser.error(f"--before: {arguments.before} is no checkout of this project")
    if arguments.repeats < 0:
        parser.error("--repeats cannot be negative")
    return arguments


def settings(arguments):
    """JAX's settings. On a GPU, float32 products would otherwise be TF32."""
    return (
        {"jax_default_matmul_precision": "highest"} if arguments.gpu else {"jax_platforms": "cpu"}
    )


def main():
    arguments = parse_arguments()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peer needs memory too.
    jax.config.update("jax_enable_compilation_cache", False)
    for name, value in settings(arguments).items():
        jax.config.update(name, value)
    allocator.reuse_freed_memory()  # As the commands do.
    if arguments.gpu and jax.default_backend() != "gpu":
        raise SystemExit("JAX finds no GPU. Install jax[cuda12], and unset JAX_PLATFORMS.")
    results = {"machine": report.machine(), "rows": {}}
    if arguments.bfloat16:
        results["bfloat16_rate"] = bfloat16_rate(8192 if arguments.gpu else 2048)
    for row in arguments.rows:
        print(f"Timing {row}", file=sys.stderr, flush=True)
        results["rows"][row] = time_row(arguments, row)
        tables = report.speed_tables(results)
        report.save(arguments.out, "speed", results, tables)
    print(tables)
    if wrong := [name for name, row in results["rows"].items() if not row.get("agrees", True)]:
        sys.exit(f"The two sides' outputs differ in {', '.join(wrong)}: see `gap` in speed.json.")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))
