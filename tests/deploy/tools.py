"""Run the programs that `make tools` installs."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.harness import SCRIPTS

ROOT = Path(__file__).parents[2]
_PLACES = [SCRIPTS, os.environ["PATH"], ROOT / ".tools/bin", ROOT / ".tools/debian"]


def tool(name):
    path = shutil.which(name, path=os.pathsep.join(map(str, _PLACES)))
    assert path, f"these tests need {name}: run `make tools`"
    return path


def output(*command, **options):
    """The standard output of a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
