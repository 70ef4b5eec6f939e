#!/usr/bin/env bash
# Runs the quick tests on two further sets of versions, each in a new environment.
# Usage: scripts/test_versions.sh UV
set -euo pipefail
uv=$(realpath "$1")
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# run_tests PYTHON CONSTRAINTS
run_tests() {
  "$uv" venv --quiet --clear --python="$1" "$scratch/env"
  "$uv" pip install --quiet --python="$scratch/env" --constraint="$2" --editable='.[test]'
  "$scratch/env/bin/pytest" --numprocesses=auto --maxprocesses=4 --dist=loadfile -m "not slow"
}

echo "What TPU workers install:"
run_tests "$(sed -n 's/.*uv venv.*--python=\([0-9.]*\).*/\1/p' launch/worker.sh)" constraints.txt

echo "The lowest versions that setup.cfg admits:"
oldest=$(sed -n 's/^python_requires = >=//p' setup.cfg)
"$uv" pip compile --quiet --python-version="$oldest" --resolution=lowest-direct setup.cfg \
  --output-file="$scratch/lowest.txt"
run_tests "$oldest" "$scratch/lowest.txt"
