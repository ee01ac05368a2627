"""New virtual environments that hold reelrank's declared dependencies, and nothing else.

The dependencies are linked from the running environment, which takes no network and no time.
pip then checks them against the metadata, and builds and installs reelrank itself.
"""

import os
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.tools import ROOT, output

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]


def _direct(name, extra):
    if name == "reelrank":
        return map(Requirement, PROJECT["optional-dependencies"][extra] if extra else PROJECT["dependencies"])
    every = map(Requirement, distribution(name).requires or ())
    return (one for one in every if not one.marker or one.marker.evaluate({"extra": extra}))


def needed_by(requirement):
    """The names of all the distributions that a requirement brings, but for reelrank."""
    seen, waiting = set(), [Requirement(requirement)]
    while waiting:
        one = waiting.pop()
        for wanted in {(canonicalize_name(one.name), extra) for extra in ("", *one.extras)} - seen:
            seen.add(wanted)
            waiting += _direct(*wanted)
    return {name for name, _ in seen} - {"reelrank"}


def _link(requirement, folder):
    folder.mkdir(exist_ok=True)
    for found in map(distribution, needed_by(requirement)):
        for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (folder / name).exists():
                (folder / name).symlink_to(found.locate_file(name))
    return folder


class Venv:
    def __init__(self, folder, extras="", requirement=None):
        self.folder, self.bin = Path(folder), Path(folder, "bin")
        venv.create(folder, symlinks=True)
        _link(
            requirement or f"reelrank[{extras}]",
            Path(sysconfig.get_path("purelib", "venv", {"base": folder})),
        )

    def install(self, *arguments, cwd=None):
        builder = _link(*PYPROJECT["build-system"]["requires"], self.folder / "builder")
        pip = [sys.executable, "-m", "pip", "--python", self.bin / "python", "install"]
        # With no index and no links, pip cannot replace a linked package.
        offline = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull, "PYTHONPATH": builder}
        output(*pip, "--no-index", "--no-build-isolation", "--no-cache-dir", *arguments, cwd=cwd, env=offline)
        return self

    def has(self, module):
        code = f"import importlib.util as u; print(u.find_spec({module!r}) is not None)"
        return output(self.bin / "python", "-I", "-c", code).strip() == "True"
