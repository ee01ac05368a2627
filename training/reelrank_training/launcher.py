"""The `reelrank-train` script, which is installed with or without what it needs."""

import os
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
    # A step's arrays are too small to share out, and NumPy's and PyTorch's idle threads spin against each
    # other: with two each on two cores, a fit took twice as long as with one.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    from reelrank_training.cli import app

    run(app)
