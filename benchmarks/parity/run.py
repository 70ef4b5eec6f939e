"""Compares this package with ParlAI and the other originals, and exits with 1 on a difference.

    python benchmarks/parity/run.py --peer_python PYTHON [CHECK ...]

A check has two halves. `CHECK_peer.py` runs in PYTHON, which set_up.sh provides, and writes
checkpoints and outputs to a temporary folder. `CHECK_ours.py` then yields our outputs beside
theirs. Numbers differ by their largest gap over the largest of their values. All else must be
equal. `metrics` runs wholly in PYTHON.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib import cbook

HERE = Path(__file__).absolute().parent
CHECKS = (
    "trained",
    "dialogue",
    "files",
    "resnets",
    "encoders",
    "owlvit",
    "vlm",
    "export",
    "metrics",
)
TOLERANCE = 1e-4


def verdict(ours, theirs):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape or not theirs.size:
        return False, f"shape {ours.shape}"
    if theirs.dtype.kind == "f":
        gap = np.abs(ours - theirs).max() / np.abs(theirs).max()
        return gap <= TOLERANCE, f"{gap:.1e}"
    equal = (ours == theirs).reshape(len(theirs), -1).all(axis=1)
    return equal.all(), f"{equal.sum()} of {len(equal)}"


def passes(check, peer_python, photo):
    if check == "metrics":
        environment = {**os.environ, "PYTHONPATH": str(HERE.parents[1])}
        return not subprocess.run([peer_python, HERE / "metrics.py"], env=environment).returncode
    ours, passed = importlib.import_module(f"{check}_ours"), True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["IMAGECHAT_CACHE"] = str(folder / "cache")
        if hasattr(ours, "prepare"):
            ours.prepare(folder)
        command = [peer_python, HERE / f"{check}_peer.py", folder, photo]
        peer = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if peer.returncode:
            sys.exit(f"{peer.stdout[-4000:]}\n{check}_peer.py failed.")
        for label, *pair in ours.compare(folder, photo):
            same, figure = verdict(*pair)
            print(f"{label:66} {figure:>10}  {'same' if same else 'DIFFERENT'}", flush=True)
            passed &= same
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", default=CHECKS, help=f"of {', '.join(CHECKS)}")
    parser.add_argument("--peer_python", required=True, help="the peers' interpreter")
    sample = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    parser.add_argument("--photo", default=sample, type=Path, help="an upright JPEG")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"there is no check {unknown.pop()}")
    # `convert` borrows the peers' PyTorch. Their packages come last, so ours hide theirs.
    ask = [arguments.peer_python, "-c", "import sysconfig; print(sysconfig.get_path('platlib'))"]
    sys.path.append(subprocess.check_output(ask, text=True).strip())
    failed = []
    for check in arguments.checks:
        print(f"\n{check}", flush=True)
        if not passes(check, arguments.peer_python, arguments.photo):
            failed.append(check)
    print(f"\nDifferent: {', '.join(failed)}" if failed else "\nAll the same.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
