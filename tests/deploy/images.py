"""What the Dockerfile's targets hold, built as local folders."""

import json
import re
import shlex
import shutil

from tests.deploy.tools import ROOT
from tests.deploy.venvs import Venv


def instructions(target):
    """The (verb, rest) pairs of a stage, after those of the stages that it extends."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
    stage = re.search(rf"^FROM (\S+) AS {target}\n(.*?)(?=^FROM |\Z)", text, re.MULTILINE | re.DOTALL)
    inherited = [] if ":" in stage[1] else instructions(stage[1])
    return inherited + re.findall(r"^([A-Z]+) +(.*)", stage[2], re.MULTILINE)


def _given(target, verb):
    return [rest for name, rest in instructions(target) if name == verb]


def _context(folder):
    """What .dockerignore lets through."""
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder / name)
    return folder


class Image:
    """`paths` maps the image's paths to local ones."""

    def __init__(self, target, folder):
        pairs = (pair for line in _given(target, "ENV") for pair in shlex.split(line))
        self.environment = dict(pair.split("=", 1) for pair in pairs)
        self.command = json.loads(_given(target, "CMD")[-1])
        checks = _given(target, "HEALTHCHECK")
        self.health_check = json.loads(checks[-1].partition(" CMD ")[2]) if checks else None
        self.workdir = _given(target, "WORKDIR")[-1]
        self.paths, context = {}, _context(folder / "context")
        for *sources, destination in map(str.split, _given(target, "COPY")):
            if sources[0].startswith("--from="):
                self.venv = _packages(sources[0].removeprefix("--from="), context, folder / "venv")
                self.paths[destination] = self.venv.folder
            else:
                (source,) = (context / name for name in sources)
                self.paths[destination + source.name] = shutil.copy(source, folder)
        shutil.rmtree(context)


def _packages(stage, context, folder):
    arguments = shlex.split(_given(stage, "RUN")[-1].partition("pip install")[2])
    return Venv(folder, arguments[-1].strip(".[]")).install(*arguments, cwd=context)
