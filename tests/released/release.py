"""The first release's own code, taken from git, for running beside today's."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

RELEASE = "daea3a5"


def unpack_release(folder):
    """Return the PYTHONPATH under which both commands are the release's."""
    command = ["git", "-C", Path(__file__).parents[2], "archive", RELEASE, "service", "training"]
    code = subprocess.run(command, capture_output=True)
    assert code.returncode == 0, f"this needs commit {RELEASE}: use a git clone with its history"
    subprocess.run(["tar", "-x", "-C", folder], input=code.stdout, check=True)
    return os.pathsep.join(str(folder / part) for part in ("service", "training"))


@contextmanager
def as_released(python_path):
    """Processes that start within this run the release."""
    with mock.patch.dict(os.environ, PYTHONPATH=python_path):
        yield
