PYTHON ?= python3
BIN := .venv/bin
WORKERS ?= auto
PYTEST := $(BIN)/pytest --numprocesses=$(WORKERS) --maxprocesses=4 --dist=loadfile

# uv compiles no bytecode, so without a cache every process would spend seconds on imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-tpu-compiler test-versions lint starters parity check-install constraints

demo: .venv/installed
	$(BIN)/python scripts/demo.py runs/demo

test: .venv/installed-test
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-test
	$(PYTEST) -m slow

# The compiler, libtpu, needs x86-64 Linux and no TPU.
test-tpu-compiler: .venv/installed-test
	$(INSTALL) 'jax[tpu]'
	$(BIN)/pytest tests/training/test_compile.py

test-versions: $(BIN)/uv
	scripts/test_versions.sh $(BIN)/uv

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install: $(BIN)/uv
	scripts/check_install.sh $(BIN)/uv $(PYTHON)

parity: .venv/installed .peers/ready
	$(BIN)/python benchmarks/parity/run.py --peer_python .peers/bin/python

# DATA holds image_chat/ and coco/. docs/starters.md describes them.
starters: .venv/installed
	$(BIN)/python scripts/build_starters.py $(DATA) runs/starters

constraints: | $(BIN)/uv
	echo uv | $(BIN)/uv pip compile setup.cfg - --extra=test --universal --python-version=3.11 \
	  --upgrade --quiet --no-annotate --custom-compile-command='make constraints' -o constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint=constraints.txt uv

INSTALL := $(BIN)/uv pip install --quiet --python=$(BIN)/python --constraint=constraints.txt

.venv/installed: setup.cfg constraints.txt | $(BIN)/uv
	$(INSTALL) --editable=.
	touch $@

.venv/installed-test: setup.cfg constraints.txt | $(BIN)/uv
	$(INSTALL) --editable='.[test]'
	touch $@

.peers/ready: benchmarks/parity/requirements.txt benchmarks/parity/set_up.sh | .venv/installed
	benchmarks/parity/set_up.sh .peers $(BIN)/python
	touch $@
