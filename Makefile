PYTHON ?= python3
PORT ?= 8000
# `make CONSTRAINTS=` takes the newest releases, for a platform that the pinned ones lack.
CONSTRAINTS ?= constraints.txt
# One more than the cores, since many tests wait for servers.
JOBS ?= $(shell $(PYTHON) -c 'import os; print(min(os.cpu_count() + 1, 8))')

BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

# The tests start hundreds of Pythons, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

# A file's tests stay together, since they share servers and fits.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n $(JOBS) --dist loadfile --no-loadscope-reorder
QUICK_TESTS := tests/released tests/service tests/training/data tests/e2e/test_docs.py -m 'not slow'

.NOTPARALLEL:
.PHONY: demo test check lint tools

demo: .venv/.installed-demo
	@$(BIN)/python scripts/first_fit.py data/demo
	@$(BIN)/python scripts/serve_demo.py $(PORT)

test: tools lint
	$(PYTEST) $(PYTEST_ARGS)

check: lint
	$(PYTEST) $(QUICK_TESTS) $(PYTEST_ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tools:
	@scripts/install_tools.sh

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "reelrank needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed-%: pyproject.toml $(CONSTRAINTS) | $(BIN)/pip
	$(BIN)/pip install $(addprefix --constraint ,$(CONSTRAINTS)) --editable '.[$*]'
	@touch $@
