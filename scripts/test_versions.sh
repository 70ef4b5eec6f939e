#!/usr/bin/env bash
# Runs the quick tests on two further sets of versions, each in a new environment.
# Usage: scripts/test_versions.sh UV [PYTEST_ARGUMENTS...]
set -euo pipefail
uv=$(realpath "$1") arguments=("${@:2}")
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
status=0

# run_tests PYTHON CONSTRAINTS
run_tests() {
  # pyenv's shims hide every Python but the chosen one.
  PYENV_VERSION=$1 "$uv" venv --quiet --clear --python="$1" "$scratch/env"
  "$uv" pip install --quiet --python="$scratch/env" --constraint="$2" --editable='.[test]'
  "$scratch/env/bin/python" --version
  "$uv" pip freeze --python="$scratch/env" | grep -E '^(jax|flax|numpy|tokenizers)=='
  "$scratch/env/bin/pytest" --numprocesses=auto --maxprocesses=4 --dist=loadfile -m "not slow" \
    "${arguments[@]}" || status=1
}

echo "What TPU workers install:"
run_tests "$(sed -n 's/.*uv venv.*--python=\([0-9.]*\).*/\1/p' launch/worker.sh)" constraints.txt

echo "The lowest versions that setup.cfg admits:"
oldest=$(sed -n 's/^python_requires = >=//p' setup.cfg)
"$uv" pip compile --quiet --python-version="$oldest" --resolution=lowest-direct setup.cfg \
  --output-file="$scratch/lowest.txt"
run_tests "$oldest" "$scratch/lowest.txt"
exit "$status"
