"""Times this package and its peers on the same work, taking turns.

    python benchmarks/speed/run.py --peer_python PYTHON --data IMAGE_CHAT [ROW ...]
    python benchmarks/speed/run.py --before CHECKOUT --data IMAGE_CHAT [ROW ...]
    python benchmarks/speed/run.py --gpu --bfloat16 --data IMAGE_CHAT

PYTHON has the peers, which parity/set_up.sh installs. Without it, only our side is timed. The
table is printed, and written to OUT/speed.md beside OUT/speed.json. See docs/performance.md.
"""

import argparse
import contextlib
import dataclasses
import functools
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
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
REPEATS = {"retrieval": 10, "generative": 15, "beam": 20, "resnet": 15, "search": 50}
REPEATS |= {"tile": 7, "decode": 5, "decode_int8": 9, "lora": 10}
HAVE_BFLOAT16 = ("retrieval", "generative", "beam")
# The peers get all cores too, and keep freed memory as `allocator.reuse_freed_memory` has us do.
EQUAL_TERMS = {
    "OMP_NUM_THREADS": str(report.cores()),
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(10**11),
}


@contextlib.contextmanager
def other_process(command, job, environment, arrays=None):
    """Starts peer.py or before.py, and yields it as a side."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.json").write_text(json.dumps(job, default=str))
        for name, array in (arrays or {}).items():
            np.save(Path(folder, name), array)
        with subprocess.Popen([*command, folder], env=os.environ | environment, **pipes) as process:
            yield OtherSide(process, Path(folder))


@dataclasses.dataclass(frozen=True)
class OtherSide:
    process: subprocess.Popen
    folder: Path
    outputs: list = dataclasses.field(default_factory=list)

    def __call__(self, number):
        """Has the process make one timed call."""
        with contextlib.suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), b"%d\n" % number)
        if not (answer := self.process.stdout.readline()):
            sys.exit(f"{self.process.args[1].name} failed on {self.process.args[-2]}.")
        took = json.loads(answer)
        self.outputs.append(took.pop("output"))
        return took


def before_side(arguments, row, repeats):
    paths = {"data": arguments.data, "photos": arguments.photos}
    options = {"vlm": arguments.vlm, "steps": arguments.steps}
    job = {"paths": paths, "options": options, "repeats": repeats, "jax": settings(arguments)}
    # The two may disagree on what a cache entry holds.
    cache = {storage.CACHE_VARIABLE: str(storage.cache_dir("before"))}
    return other_process([sys.executable, HERE / "before.py", arguments.before, row], job, cache)


def peer_side(arguments, row, work):
    job = {**work.job, "device": "cuda" if arguments.gpu else "cpu"}
    job |= {"llama_bench": arguments.llama_bench, "slices": arguments.peer_slices}
    command = [arguments.peer_python, HERE / "peer.py", row]
    return other_process(command, job, EQUAL_TERMS, work.arrays)


def time_row(arguments, row, *dtype):
    """Returns each side's timing. With a `dtype`, ours runs in it, and no other side does."""
    repeats, sides = arguments.repeats or REPEATS[row], {}
    with contextlib.ExitStack() as stack:
        if arguments.before and not dtype:  # It gets ready while we do.
            sides["before"] = stack.enter_context(before_side(arguments, row, repeats))
        work = getattr(ours, row)(arguments, repeats, *dtype)
        if arguments.peer_python and not dtype:
            sides["peer"] = stack.enter_context(peer_side(arguments, row, work))
        # The others go first, so that their start-up is over before we are timed.
        sides["ours"] = functools.partial(timing.call, work.run)
        if work.flops:
            square = ours.matrix(8192 if arguments.gpu else 3072, work.dtype)
            sides["matrix"] = functools.partial(timing.call, square.run)
        took = timing.in_turns(sides, repeats, arguments.seconds)
        if work.flops:
            took["matrix"]["flops"] = square.items
        if "before" in sides and sides["before"].outputs[0] != [work.items, work.flops]:
            sys.exit(f"{arguments.before} does other work in {row}, so the two cannot be compared.")
        if "peer" in sides and work.gap:
            gap = float(work.gap(sides["peer"].outputs, sides["peer"].folder))
            took |= {"gap": gap, "agrees": gap <= work.tolerance}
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
    parser.add_argument("--seconds", type=float, default=math.inf, help="of timed calls in a row")
    parser.add_argument("--steps", type=int, default=0, help="training steps in a timed call")
    parser.add_argument(
        "--peer_slices", type=int, default=1, help="of ParlAI's retrieval batch, to save memory"
    )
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
    if min(arguments.repeats, arguments.seconds, arguments.steps) < 0:
        parser.error("--repeats, --seconds and --steps cannot be negative")
    if not 1 <= arguments.peer_slices <= 50:
        parser.error("--peer_slices must be from 1 to 50")
    return arguments


def settings(arguments):
    """JAX's settings. Precision is not among them: each row has that of its command."""
    return {} if arguments.gpu else {"jax_platforms": "cpu"}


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
    for row in arguments.rows:
        start = time.monotonic()
        print(f"Timing {row}", file=sys.stderr, flush=True)
        results["rows"][row] = time_row(arguments, row)
        if arguments.bfloat16 and row in HAVE_BFLOAT16:
            results["rows"][row + report.BFLOAT16] = time_row(arguments, row, "bfloat16")
        table = report.speed_table(results)
        report.save(arguments.out, "speed", results, table)
        print(f"That took {time.monotonic() - start:.0f} s.", file=sys.stderr)
    print(table)
    if wrong := [name for name, row in results["rows"].items() if not row.get("agrees", True)]:
        sys.exit(f"The two sides' outputs differ in {', '.join(wrong)}: see `gap` in speed.json.")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))
