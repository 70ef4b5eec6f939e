"""Compares the networks with their PyTorch originals, and exits with 1 past the tolerance.

    python benchmarks/parity/run.py --peer_python PYTHON --photo JPEG [CHECK ...]

Each check has two halves. `CHECK_peer.py` runs in PYTHON, which has torch, transformers, timm
and parlai, and writes weights and outputs to a temporary folder. `CHECK_ours.py` then yields
our outputs beside theirs. A difference is the largest one over the largest of their values.
"""

import argparse
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

CHECKS = ("resnets", "dialogue", "encoders")
TOLERANCE = 1e-4


def differences(check, peer_python, photo):
    with tempfile.TemporaryDirectory() as folder:
        peer = Path(__file__).with_name(f"{check}_peer.py")
        subprocess.run([peer_python, peer, folder, photo], check=True, stdout=sys.stderr)
        compare = importlib.import_module(f"{check}_ours").compare
        for name, ours, theirs in compare(Path(folder), photo):
            np.testing.assert_equal(np.shape(ours), np.shape(theirs), name)
            yield name, np.abs(np.subtract(ours, theirs)).max() / np.abs(theirs).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", default=CHECKS, help=f"of {', '.join(CHECKS)}")
    parser.add_argument("--peer_python", required=True, help="the peers' interpreter")
    parser.add_argument("--photo", required=True, type=Path, help="an upright JPEG")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"there is no check {unknown.pop()}")
    failed = False
    for check in arguments.checks:
        for name, difference in differences(check, arguments.peer_python, arguments.photo):
            same = difference <= TOLERANCE
            print(f"{name:58} {difference:.1e}  {'same' if same else 'DIFFERENT'}", flush=True)
            failed |= not same
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
