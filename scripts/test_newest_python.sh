#!/bin/sh
# Run the serving tests on a later Python, with only what serving needs. Models are still fitted by .venv.
# Usage: test_newest_python.sh VERSION CONSTRAINTS [PYTEST_ARGUMENT...]
set -eu
cd "$(dirname "$0")/.."
version=$1 constraints=$2
shift 2
prefix="${ENVIRONMENTS:-$PWD/.venv}/python$version"

if [ ! -x "$prefix/bin/python" ]; then
    if "python$version" -c '' 2>/dev/null; then
        "python$version" -m venv "$prefix"
    elif conda=$(command -v micromamba || command -v mamba || command -v conda); then
        "$conda" create -y -q -p "$prefix" --override-channels -c conda-forge "python=$version" pip
    else
        echo "These tests need python$version or micromamba (https://mamba.readthedocs.io) on PATH." >&2
        exit 1
    fi
fi
"$prefix/bin/python" -m pip install --quiet ${constraints:+--constraint "$constraints"} \
    --editable . httpx hypothesis pytest pytest-xdist

TRAINING_SCRIPTS="${TRAINING_SCRIPTS:-$PWD/.venv/bin}" exec "$prefix/bin/python" -m pytest -m "not slow" "$@"
