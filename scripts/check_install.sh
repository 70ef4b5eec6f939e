#!/usr/bin/env bash
# Installs the last commit from a wheel and from a git URL, and runs the starters outside the
# checkout. It fetches the backbones. Usage: scripts/check_install.sh UV PYTHON
set -euo pipefail
uv=$(realpath "$1") python=$2 checkout=$(git rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export IMAGECHAT_CACHE=$PWD/cache

git clone --quiet "$checkout" source
"$uv" build --quiet --wheel --python="$python" --out-dir=. source
cp source/imagechat_jax/starters/photo.jpg .
for package in ./*.whl "git+file://$checkout"; do
  echo "From $package:"
  "$uv" venv --quiet --clear --python="$python" env
  "$uv" pip install --quiet --python=env --constraint=source/constraints.txt "$package"
  env/bin/imagechat ask photo.jpg --question="What drink is this?" | grep -iE 'coffee|espresso'
  env/bin/imagechat chat photo.jpg --model=starter:retrieval --style=Witty |
    grep -F 'except a second helping'
  env/bin/imagechat narrate photo.jpg --model=starter:narrative |
    grep -F 'The table is made of wood.'
done
env/bin/imagechat narrate photo.jpg | grep -E 'cup|coffee'
