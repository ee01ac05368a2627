"""Installed outside the checkout, from a wheel and from a git URL."""

import re
import subprocess
import sys

import httpx
import pytest
from packaging.requirements import Requirement

from reelrank.registry import Registry
from tests.deploy.tools import ROOT, output, tool
from tests.deploy.venvs import PROJECT, Venv
from tests.harness import Process, environment, free_port, wait_until

SOURCES = [".gitignore", "LICENSE", "README.md", "pyproject.toml", "service", "training"]


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A repository of the sources as they are now, less what .gitignore keeps out."""
    folder = tmp_path_factory.mktemp("git") / "reelrank.git"
    plain = {"GIT_CONFIG_NOSYSTEM": "1"}
    git = [tool("git"), "-c", "user.name=test", "-c", "user.email=test@example.org", "--git-dir", folder]
    output(tool("git"), "init", "--bare", folder, env=plain)
    output(*git, "--work-tree", ROOT, "add", *SOURCES, cwd=ROOT, env=plain)
    output(*git, "--work-tree", ROOT, "commit", "--message", "Sources", cwd=ROOT, env=plain)
    # Older releases of pip refuse a URL without a host.
    return folder.as_uri().replace("file://", "file://localhost")


@pytest.fixture(scope="module")
def wheel(git_url, tmp_path_factory):
    """Built by way of an sdist, which so is checked too."""
    clone = tmp_path_factory.mktemp("clone")
    output(tool("git"), "clone", git_url, clone)
    output(sys.executable, "-m", "build", "--no-isolation", cwd=clone)
    (path,) = clone.glob("dist/*.whl")
    return path


@pytest.fixture(params=["wheel", "git"])
def install(request, tmp_path, wheel, git_url):
    source = wheel.as_uri() if request.param == "wheel" else f"git+{git_url}"
    return lambda extras: Venv(tmp_path / "venv", extras).install(f"reelrank[{extras}] @ {source}")


def test_serving_needs_no_training_packages(install, home, tmp_path):
    venv, port = install(""), free_port()
    assert not venv.has("torch")
    assert not venv.has("s3fs")
    refused = subprocess.run([venv.bin / "reelrank-train", "--help"], capture_output=True, text=True)
    assert (refused.returncode, 'pip install ".[train]"' in refused.stderr) == (1, True)
    listing = [venv.bin / "reelrank", "models", "list"]
    refused = subprocess.run(listing, env=environment(models="s3://bucket"), capture_output=True, text=True)
    assert "install the `s3` extra" in refused.stderr

    with Process() as server, httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        server.launch([venv.bin / "reelrank", "serve"], tmp_path / "log", environment(home=home, port=port))
        server.wait_ready(lambda: "running on" in server.log)
        http.timeout = 60
        assert len(http.post("/rank", json={"user_id": "1"}).json()["items"]) == 10
        for page in ("/", "/docs"):
            assets = re.findall(r'(?:src|href)="([^"]*static/[^"]+)"', http.get(page).text)
            assert {http.get(asset).status_code for asset in assets} == {200}


def test_the_train_extra_can_evaluate_and_holds_every_file(install, home, movies, tmp_path):
    venv = install("train")
    figures = output(
        venv.bin / "reelrank-train",
        "evaluate",
        movies.test,
        "--json",
        cwd=tmp_path,
        env=environment(home=home),
    )
    assert Registry.at(home).active() in figures
    (packages,) = venv.folder.glob("lib/*/site-packages")
    for package in (ROOT / "service/reelrank", ROOT / "training/reelrank_training"):
        files = (
            path for path in package.rglob("*") if path.suffix in (".py", ".html", ".css", ".js", ".svg")
        )
        assert [path for path in files if not (packages / path.relative_to(package.parent)).exists()] == []


def test_every_direct_dependency_is_pinned_within_its_range():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = {pin.name: pin.specifier for pin in (Requirement(line) for line in lines if "==" in line)}
    groups = [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]
    for wanted in (Requirement(line) for group in groups for line in group):
        if wanted.name != "reelrank":
            assert str(pins[wanted.name]).removeprefix("==") in wanted.specifier


def test_the_demo_reuses_its_model_and_prints_a_curl_line_that_works(home, tmp_path):
    settings, port = environment(home=home), str(free_port())
    assert "nothing to fit" in output(sys.executable, ROOT / "scripts/first_fit.py", tmp_path, env=settings)
    command = [sys.executable, ROOT / "scripts/serve_demo.py", port]
    with Process() as demo:
        demo.launch(command, tmp_path / "log", settings)
        line = wait_until(lambda: re.search(r"curl .*'\n", demo.log))[0]
        assert '"title":"The ' in output("sh", "-c", line, env={**settings, "no_proxy": "*"})
        second = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert "make demo PORT=N" in second.stderr
