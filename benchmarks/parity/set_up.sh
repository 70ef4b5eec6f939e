#!/bin/sh
# Usage: set_up.sh FOLDER [PYTHON]
# Installs the peers. PYTHON must be 3.11 and the project's own, whose `convert` borrows PyTorch.
set -eu
here=$(dirname "$0")
"${2:-python3}" -m venv "$1"
"$1/bin/python" -m pip install --quiet -r "$here/requirements.txt"
# Their own requirements pin some sixty old packages, and torchvision.
"$1/bin/python" -m pip install --quiet --no-deps parlai==1.7.2 timm==1.0.32
