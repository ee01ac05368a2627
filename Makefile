PYTHON ?= python3
PORT ?= 8000
# `make CONSTRAINTS=` takes the newest releases, for a platform that the pinned ones lack.
CONSTRAINTS ?= constraints.txt

BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.NOTPARALLEL:
.PHONY: demo test lint tools

demo: .venv/.installed-demo
	@$(BIN)/python scripts/first_fit.py data/demo
	@$(BIN)/python scripts/serve_demo.py $(PORT)

test: tools lint
	$(BIN)/pytest $(PYTEST_ARGS)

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
