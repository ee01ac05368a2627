"""A small installation: its files, its home, and ways to feed and retrain it."""

import asyncio
import csv
import io
import itertools
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import time
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
from rich.console import Console

from reelrank.archive.erasures import record_erasure
from reelrank.archive.log import archive_log
from reelrank.bundle import checksums
from reelrank.bundle.files import MANIFEST, REPORT
from reelrank.engine.engine import Engine
from reelrank.features.changes import ItemState
from reelrank.registry import Registry
from reelrank.store.base import Write
from reelrank.store.opening import open_store
from reelrank.store.records import Event, digest
from reelrank_training import cli, launcher
from reelrank_training.retrain.job import run_once
from reelrank_training.retrain.settings import Settings
from reelrank_training.retrain.training_data import gather, read_sources
from tests.harness import environment
from tests.synthetic import MovieFiles, write_movies

QUICK = "[model]\nepochs = 8\nlearning_rate = 0.02\nhistory_length = 16\nfactors = 8\ntaste_factors = 15\n"
_numbers = itertools.count()


def logged(user_id, item_id, kind="click", *, at=None, event_id=None, **fields):
    """An event as a server would log it now."""
    now = time.time()
    kind = "rating" if "rating" in fields else kind
    event_id = event_id or f"e{next(_numbers)}"
    return Event(event_id, now, str(user_id), str(item_id), kind, now if at is None else at, **fields)


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def shuffled(rows):
    ratings = np.random.default_rng(0).permutation([row["rating"] for row in rows])
    return [{**row, "rating": rating} for row, rating in zip(rows, ratings, strict=True)]


def as_events(rows):
    return [
        logged(
            row["user_id"],
            row["item_id"],
            context={"device": row["device"]},
            **({"rating": float(row["rating"])} if "rating" in row else {}),
        )
        for row in rows
    ]


class Watched(io.StringIO):
    """Output that calls `action` when a line starts with `cue`."""

    def __init__(self, cue=None, action=None):
        super().__init__()
        self.cue, self.action = cue, action

    def write(self, text):
        if self.cue and text.startswith(self.cue):
            self.action()
        return super().write(text)


@dataclass
class Site:
    files: MovieFiles
    home: Path
    redis_url: str | None = None
    output: str = ""

    @classmethod
    def fitted(cls, folder, **shape):
        files = write_movies(folder / "data", **{"users": 120, "items": 100, "per_user": 30, **shape})
        site = cls(files, folder / "home")
        site.fit()
        return site

    def fit(self):
        config = self.home.parent / "quick.toml"
        config.write_text(QUICK)
        arguments = [*self.files.fit_arguments, "--config", config, "--home", self.home]
        cli.app(list(map(str, arguments)), standalone_mode=False)

    def copy(self, folder, redis_url=None):
        """The copy shares the source files."""
        return Site(self.files, shutil.copytree(self.home, folder / "home"), redis_url)

    def with_own_files(self, folder):
        """Point the active version at a copy of its source files, which a test may then change."""
        shared = self.files.ratings.parent
        shutil.copytree(shared, folder)
        self.files = MovieFiles(*(folder / path.name for path in astuple(self.files)))
        bundle = self.home / "models" / "versions" / self.registry.active()
        (bundle / MANIFEST).write_text((bundle / MANIFEST).read_text().replace(str(shared), str(folder)))
        checksums.seal(bundle)
        return self

    @property
    def registry(self):
        return Registry.at(self.home)

    @property
    def later_rows(self):
        return read_rows(self.files.test)

    def engine(self):
        with self.registry.fetched(self.registry.active()) as directory:
            return Engine(directory)

    def newest_version(self):
        manifests = map(self.registry.manifest, self.registry.versions())
        return max(manifests, key=lambda manifest: manifest.as_of).version

    def newest_verdict(self):
        return self.registry.verdict(self.newest_version())

    def newest_report(self):
        return self.registry.bundle_file(self.newest_version(), REPORT).decode()

    def with_store(self, work):
        async def run():
            async with open_store(self.home, self.redis_url) as store:
                return await work(store)

        return asyncio.run(run())

    def log(self, *entries):
        items = [entry for entry in entries if isinstance(entry, ItemState)]
        writes = [Write(entry) for entry in entries if not isinstance(entry, ItemState)]
        self.with_store(lambda store: store.put_items(items))
        self.with_store(lambda store: store.append(writes))

    def archive(self):
        self.with_store(lambda store: archive_log(store, self.registry))

    def erase(self, user_id):
        now = time.time()
        record_erasure(self.registry, digest(user_id), now)
        self.with_store(lambda store: store.erase(digest(user_id), now))

    def settings(self, **given):
        return Settings(self.home, redis_url=self.redis_url, **{"impression_wait": 0, **given})

    def training_data(self, **settings):
        self.archive()
        active = self.registry.manifest(self.registry.active())
        return gather(
            self.registry, active, read_sources(self.registry, active), self.settings(**settings), time.time()
        )

    def event_rows(self, **settings):
        data = self.training_data(**settings)
        return data.dataset.interactions.slice(data.source_rows).to_pylist()

    def retrain(self, output=None, accept=(), **settings):
        """In this process, which spares importing PyTorch again."""
        output = output or Watched()
        ending = run_once(
            self.settings(**settings), Console(file=output, markup=False, soft_wrap=True), accept
        )
        self.output = output.getvalue()
        return ending


def _run_command(arguments, variables, output):
    os.setsid()
    for descriptor in (1, 2):
        os.dup2(output.fileno(), descriptor)
    sys.stdout = sys.stderr = output.makefile("w")
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = ["reelrank-train", *arguments]
    launcher.main()


class Job:
    """`reelrank-train retrain` as a process whose output can be followed line by line.

    It is forked from one that has imported PyTorch already, which takes longer than these runs do.
    """

    forks = multiprocessing.get_context("forkserver")
    # An optimiser would import the last, which takes as long again.
    forks.set_forkserver_preload([__name__, "reelrank_training.retrain.candidate", "torch._dynamo"])

    def __init__(self, site, *arguments, **settings):
        variables = environment(home=site.home, redis_url=site.redis_url, **settings)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.output, self.lines = ours.makefile(), []
            self.process = self.forks.Process(
                target=_run_command, args=(["retrain", *arguments], variables, theirs)
            )
            self.process.start()

    def until(self, words):
        for line in self.output:
            self.lines.append(line)
            if words in line:
                return
        raise AssertionError(f"the job ended without saying {words!r}:\n{''.join(self.lines)}")

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def wait(self):
        self.process.join()
        return self.process.exitcode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.signal(signal.SIGKILL)
        self.wait()
        self.output.close()
