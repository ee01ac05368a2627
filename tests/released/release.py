"""The releases, and their own code, taken from git. Only making fixtures and benchmarks need that code."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

# The bundle, the archive and both stores have format 1 in the first, and format 2 in the second.
RELEASES = FIRST, SECOND = "daea3a5", "4fefdf1"


def unpack_release(folder, release=FIRST):
    """Return the PYTHONPATH under which both commands and the client are the release's."""
    code = subprocess.run(["git", "-C", Path(__file__).parents[2], "archive", release], capture_output=True)
    assert code.returncode == 0, f"this needs commit {release}: use a git clone with its history"
    subprocess.run(["tar", "-x", "-C", folder], input=code.stdout, check=True)
    return os.pathsep.join(str(folder / part) for part in ("service", "training", "clients/python"))


@contextmanager
def as_released(python_path):
    """Processes that start within this run the release."""
    with mock.patch.dict(os.environ, PYTHONPATH=python_path):
        yield
