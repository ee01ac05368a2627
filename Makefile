PYTHON ?= python3
PORT ?= 8000
# `make CONSTRAINTS=` takes the newest releases, for a platform that the pinned ones lack.
CONSTRAINTS ?= constraints.txt
# PyPI's PyTorch brings gigabytes of CUDA. `make TORCH_INDEX=` takes it all the same, to train on a GPU.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
# The latest that onnxruntime has wheels for.
NEWEST_PYTHON ?= 3.14
# One more than the cores, since many tests wait for servers.
JOBS ?= $(shell $(PYTHON) -c 'import os; print(min(os.cpu_count() + 1, 8))')

BIN := .venv/bin
TS := clients/typescript
export PATH := $(CURDIR)/$(BIN):$(PATH)

# The tests start hundreds of Pythons, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

# A file's tests stay together, since they share servers and fits.
PARALLEL := -n $(JOBS) --dist loadfile --no-loadscope-reorder
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL)
QUICK_TESTS := tests/released tests/service tests/training/data tests/e2e/test_docs.py -m 'not slow'
SERVING_TESTS := tests/released/test_stored.py tests/service/serving tests/service/api/test_protocol.py \
	tests/service/api/test_scoring_routes.py tests/service/api/test_live_routes.py
TORCH := $(shell grep -o '"torch[<=>][^"]*"' pyproject.toml)
PIP_INSTALL := $(BIN)/pip install $(addprefix --constraint ,$(CONSTRAINTS))

.NOTPARALLEL:
.PHONY: demo test test-newest-python check lint tools typescript storefront

demo: .venv/.installed-demo
	@$(BIN)/python scripts/first_fit.py data/demo
	@$(BIN)/python scripts/serve_demo.py $(PORT)

# Beside `make demo`, in another terminal.
storefront: typescript
	@REELRANK_URL=http://127.0.0.1:$(PORT) PORT=8100 node examples/storefront/server.mjs

typescript: $(TS)/dist/index.js

test: tools lint
	$(PYTEST) $(PYTEST_ARGS)

test-newest-python: tools .venv/.installed-dev
	scripts/test_newest_python.sh $(NEWEST_PYTHON) "$(CONSTRAINTS)" $(PARALLEL) $(SERVING_TESTS)

check: lint
	$(PYTEST) $(QUICK_TESTS) $(PYTEST_ARGS)

lint: .venv/.installed-dev $(TS)/node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm --prefix $(TS) run --silent lint

tools:
	@scripts/install_tools.sh

$(TS)/node_modules/.package-lock.json: $(TS)/package-lock.json
	npm --prefix $(TS) ci --no-audit --no-fund

$(TS)/dist/index.js: $(TS)/node_modules/.package-lock.json $(wildcard $(TS)/src/*.ts)
	npm --prefix $(TS) run --silent build

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "reelrank needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed-%: pyproject.toml $(CONSTRAINTS) | $(BIN)/pip
ifneq ($(TORCH_INDEX),)
	$(PIP_INSTALL) --no-deps --retries 1 --timeout 15 --index-url $(TORCH_INDEX) $(TORCH) \
		|| echo "No CPU build of PyTorch could be fetched, so the usual one is taken. On Linux it is gigabytes."
endif
	$(PIP_INSTALL) --editable '.[$*]'
	@touch $@
