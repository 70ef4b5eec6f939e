"""Times this package and its peers on the same work, one after the other.

    python benchmarks/speed/run.py --peer_python PYTHON --data IMAGE_CHAT [ROW ...]
    python benchmarks/speed/run.py --gpu --bfloat16 --data IMAGE_CHAT

PYTHON has torch, parlai, transformers and faiss. Without it, only our side is timed. The tables
are printed, and written to OUT/speed.md beside OUT/speed.json. See docs/performance.md.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import ours
import report

from imagechat_jax.errors import UserError

# Timed calls after the warm-up. ParlAI's retrieval step is by far the longest.
REPEATS = {"retrieval": 3, "generative": 9, "beam": 5, "resnet": 3, "search": 25}
HAVE_BFLOAT16 = ("retrieval", "generative", "beam")


def ask_peer(arguments, row, job):
    with tempfile.TemporaryDirectory() as folder:
        job = {**job, "device": "cuda" if arguments.gpu else "cpu"}
        Path(folder, "job.json").write_text(json.dumps(job))
        command = [arguments.peer_python, Path(__file__).with_name("peer.py"), row, folder]
        if subprocess.run(command, stdout=sys.stderr).returncode:
            raise SystemExit(f"The peer failed on {row}. docs/performance.md says what it needs.")
        return json.loads(Path(folder, "result.json").read_text())


def matrix_rates(arguments):
    size = 8192 if arguments.gpu else 2048
    rates = {"float32": ours.matrix_rate(size, "float32")}
    if arguments.peer_python:
        took = ask_peer(arguments, "matrix", {"size": size, "repeats": 7})["timing"]
        rates["float32_peer"] = 2 * size**3 / min(took["each"])
    if arguments.bfloat16:
        rates["bfloat16"] = ours.matrix_rate(size, "bfloat16")
    return rates


def time_row(arguments, row):
    repeats = arguments.repeats or REPEATS[row]
    result = getattr(ours, row)(arguments, repeats)
    found = {"items": result.items, "flops": result.flops, "ours": result.timing}
    if arguments.peer_python:
        peer = ask_peer(arguments, row, {**result.job, "repeats": repeats})
        found["peer"] = peer["timing"]
        if result.output is not None:
            message = f"The two sides of {row} disagree."
            np.testing.assert_allclose(result.output, peer["output"], 0, 1e-2, err_msg=message)
    if arguments.bfloat16 and row in HAVE_BFLOAT16:
        with jax.default_matmul_precision(None):
            found["bfloat16"] = getattr(ours, row)(arguments, repeats, "bfloat16").timing
    return found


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
    elif jax.default_backend() != "gpu":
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
