"""Fit a first model, unless one is active. `make demo` and the compose stack start with this.

Usage: first_fit.py DEMO_FOLDER. Without REELRANK_DATA, the demo data is written there and used.
"""

import os
import subprocess
import sys
from pathlib import Path

from reelrank.errors import ReelrankError
from reelrank.registry import Registry
from reelrank.settings import Settings, read


def train(*arguments: str) -> None:
    if status := subprocess.call([Path(sys.executable).with_name("reelrank-train"), *arguments]):
        sys.exit(status)


def main(demo_folder: str) -> None:
    settings = read(Settings)
    if active := Registry.at(settings.home, settings.models).state().active:
        print(f"Version {active} is active, so there is nothing to fit.")
    elif data := os.environ.get("REELRANK_DATA"):
        train("fit", data)
    else:
        train("demo-data", demo_folder)
        train("fit", demo_folder)


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except ReelrankError as error:
        sys.exit(f"error: {error}")
