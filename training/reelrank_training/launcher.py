"""The `reelrank-train` script, which is installed with or without what it needs."""

import sys
from importlib.util import find_spec

from reelrank.options import run

TRAINING_MODULES = ("torch", "onnx", "duckdb", "sklearn", "scipy", "charset_normalizer", "croniter", "jinja2")


def main() -> None:
    if missing := [name for name in TRAINING_MODULES if find_spec(name) is None]:
        sys.exit(
            f"error: reelrank-train needs the `train` extra (missing: {', '.join(missing)}). "
            'In a clone of the project, run: pip install ".[train]"'
        )
    from reelrank_training.cli import app

    run(app)
