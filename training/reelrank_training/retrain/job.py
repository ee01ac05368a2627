"""One run: lock, archive, join, fit, gate, publish, promote. It can be killed at any point and run again."""

import shlex
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np
from anyio.from_thread import BlockingPortal, start_blocking_portal
from msgspec import Struct
from rich.console import Console

from reelrank.archive.erasures import read_erasures
from reelrank.archive.log import archive_log
from reelrank.bundle.manifest import Manifest
from reelrank.errors import ConfigError, ConflictError, ReelrankError, RegistryError, UnavailableError
from reelrank.experiments.counters import checked_goal
from reelrank.experiments.ending import record_ended
from reelrank.features.changes import ItemState
from reelrank.registry import Registry
from reelrank.results.summaries import summarise
from reelrank.state import Outcome, Run, State
from reelrank.store.base import Lease, Store, Write
from reelrank.store.opening import open_store
from reelrank.store.records import Profile, digest
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.feedback import flags
from reelrank_training.recipe import Recipe
from reelrank_training.retrain.canary import decide
from reelrank_training.retrain.checks import accepted_names, event_anomalies, source_anomalies
from reelrank_training.retrain.fingerprint import DataFingerprint
from reelrank_training.retrain.settings import Ending, Settings
from reelrank_training.retrain.training_data import TrainingData, gather, read_sources

LEASE = "retrain"
# With fewer, a version that was fitted without a log ranks better by content and trends alone.
LEAST_FIRST_LIKES = 200
_POLL_SECONDS = 0.25
_LAST_ATTEMPT = "retraining/last.json"
# Every worker reads the runs' records twice a second.
_REASON_LENGTH = 2000
_ENDINGS: dict[Outcome, Ending] = {
    "rejected": Ending.REJECTED,
    "bad data": Ending.REJECTED,
    "gave way": Ending.GAVE_WAY,
    "held": Ending.GAVE_WAY,
}


@dataclass(frozen=True)
class Lock:
    """The store and the lease, for blocking code.

    The event loop, which renews the lease, runs in a thread of its own. That leaves the main thread to the
    fit, where a signal can interrupt it.
    """

    portal: BlockingPortal
    store: Store
    lease: Lease

    def archive(self, registry: Registry) -> int:
        return self.portal.call(archive_log, self.store, registry)

    def send(self, registry: Registry, changes: Sequence[ItemState | Profile]) -> None:
        if not changes:
            return
        erased = read_erasures(registry)
        profiles = [one for one in changes if isinstance(one, Profile) and digest(one.user_id) not in erased]
        self.portal.call(self.store.put_items, [one for one in changes if isinstance(one, ItemState)])
        self.portal.call(self.store.append, list(map(Write, profiles)))

    def check(self) -> None:
        if not self.lease.held:
            raise UnavailableError(
                "this run lost its lock, so it stops: the store was out of reach, or the process was paused"
            )


@contextmanager
def locked(settings: Settings) -> Iterator[Lock | None]:
    """Yield None if a live run holds the lock. A dead run's lock is waited out."""
    opening = open_store(settings.home, settings.redis_url)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(opening) as store:
        deadline = time.monotonic() + settings.lock_seconds
        while True:
            last_try = time.monotonic() > deadline
            lease = Lease(store, LEASE, settings.lock_seconds)
            with portal.wrap_async_context_manager(lease.tried()) as ours:
                if ours or last_try:
                    yield Lock(portal, store, lease) if ours else None
                    return
            time.sleep(_POLL_SECONDS)


class Attempt(Struct, frozen=True):
    """The last candidate that was dealt with, so that the same data is not fitted again and again.

    The versions alone cannot tell: one that was rolled back looks like one whose job died too early.
    """

    version: str
    as_of: float
    fingerprint: str


def last_attempt(registry: Registry) -> Attempt | None:
    try:
        return msgspec.json.decode(registry.read(_LAST_ATTEMPT) or b"null", type=Attempt | None)
    except msgspec.DecodeError:
        # It costs one more fit, which then replaces the file.
        return None


class Result(NamedTuple):
    outcome: Outcome
    reason: str
    version: str | None = None


def run_once(settings: Settings, console: Console, accept: Collection[str] = ()) -> Ending:
    """However the run ends, it leaves a record in the registry."""
    registry, run = Registry.at(settings.home, settings.models), Run("running")
    # Before the store is opened: a mistyped --home would move the log to where no server looks.
    active = registry.active()

    def record(result: Result) -> None:
        reason = result.reason[:_REASON_LENGTH]
        registry.record_run(Run(result.outcome, result.version, reason, run.started, time.time(), run.id))

    try:
        settings = replace(settings, goal=checked_goal(registry.manifest(active).schema, settings.goal))
        with locked(settings) as lock:
            if lock is None:
                result = Result(
                    "gave way", "Another retraining run holds the lock, so this one does nothing."
                )
            else:
                registry.change(lambda state: state.with_dead_runs_ended().with_run(run))
                result = _Run(settings, registry, lock, console).run(accept)
            record(result)
    except BaseException as error:
        # If the registry is what failed, that error is the one to report.
        with suppress(ReelrankError):
            record(_failure(error))
        raise
    console.print(result.reason)
    return _ENDINGS.get(result.outcome, Ending.DONE)


def _failure(error: BaseException) -> Result:
    """Only our own messages are sure to hold no password, and the record is open to every read key."""
    if isinstance(error, ReelrankError):
        return Result("failed", str(error))
    if isinstance(error, Exception):
        return Result("failed", f"{type(error).__name__}; the run's log has the traceback.")
    return Result("killed", "The run was stopped by a signal.")


class _Run:
    def __init__(self, settings: Settings, registry: Registry, lock: Lock, console: Console) -> None:
        self._settings, self._registry, self._lock, self._console = settings, registry, lock, console

    def run(self, accept: Collection[str]) -> Result:
        registry, say = self._registry, self._console.print
        waiting = decide(registry, self._settings, self._console) if self._settings.auto else None
        as_of, state = time.time(), registry.state()
        active = registry.manifest(state.active or registry.active())
        accepted = accepted_names(accept, active.schema)
        say(f"Archiving the log of the {self._lock.store.name} store.")
        say(f"Archived {self._lock.archive(registry):,} entries. Joining the archive with the sources.")
        try:
            summarise(registry)
        except RegistryError as error:
            say(f"warning: the daily results were not brought up to date: {error}")
        if waiting:
            return Result("waiting", waiting, state.canary)
        sources, recipe = read_sources(registry, active), Recipe.of(active)
        data = gather(registry, active, sources, self._settings, as_of)
        say(*data.dataset.notes, sep="\n")
        current = DataFingerprint.of(data.dataset, recipe, data.withdrawn, data.sources)
        earlier = DataFingerprint.read(registry, active.version)
        earlier = earlier.with_todays_keys(data.dataset.interactions, current)
        if version := self._already_fitted(active, earlier, current):
            if version == active.version:
                self._lock.send(registry, data.newer_in_files)
            role = "" if version == active.version else ", which is not the active one"
            return Result("nothing new", f"Nothing new since version {version}{role}.", version)
        likes = int(np.count_nonzero(data.dataset.interactions["clicked"]))
        if not active.counts["rows"] and likes < LEAST_FIRST_LIKES:
            needed = f"the first models need {LEAST_FIRST_LIKES} likes, and there are {likes}"
            return Result("waiting", f"Nothing was fitted: {needed}.")
        if problems := self._data_problems(sources, data, earlier, current, accepted):
            return Result("bad data", problems)

        # PyTorch takes seconds to import, which a run with nothing to do is spared.
        from reelrank_training.retrain.candidate import Candidate

        candidate = Candidate(registry, active.version, earlier, data, current, recipe, as_of, self._console)
        with registry.staging() as directory:
            verdict = candidate.build(directory)
            say("Publishing.")
            self._lock.check()
            version = registry.publish(directory)
        if verdict.passed:
            result = self._promote(version, state, verdict.reason)
        else:
            rejected = f"Version {version} was rejected; {active.version} stays active."
            result = Result("rejected", f"{rejected} {verdict.reason}", version)
        if result.outcome in ("promoted", "canary", "held"):
            self._lock.send(registry, data.newer_in_files)
        registry.write(_LAST_ATTEMPT, msgspec.json.encode(Attempt(version, as_of, current.digest)))
        if removed := registry.prune(self._settings.keep):
            say(f"Removed old versions: {', '.join(removed)}.")
        return result

    def _data_problems(
        self,
        sources: Dataset,
        data: TrainingData,
        earlier: DataFingerprint,
        current: DataFingerprint,
        accepted: set[str],
    ) -> str | None:
        rows, new = data.dataset.interactions, current.absent_from(earlier)
        shown = flags(rows, "shown", False) & ~np.isnan(data.received_at)
        anomalies = [
            *source_anomalies(sources, data.sources, earlier.sources, earlier.share_of_sources_in(current)),
            *event_anomalies(np.asarray(rows["clicked"])[shown], new[shown]),
        ]
        for name, problem in anomalies:
            if name in accepted:
                self._console.print(f"Accepted: {problem}")
        if not (failed := [one for one in anomalies if one.name not in accepted]):
            return None
        remedy = " ".join(f"--accept {shlex.quote(one.name)}" for one in failed)
        return (
            f"Data check failed: {' '.join(one.problem for one in failed)} "
            f"Nothing was fitted. Mend the data or, if this is meant, run once with {remedy}. "
            "To take in a new or renamed column, run `reelrank-train fit`."
        )

    def _already_fitted(
        self, active: Manifest, earlier: DataFingerprint, current: DataFingerprint
    ) -> str | None:
        if earlier.digest == current.digest:
            return active.version
        last = last_attempt(self._registry)
        if last and last.fingerprint == current.digest and last.as_of > active.as_of:
            return last.version
        return None

    def _promote(self, version: str, began_with: State, reason: str) -> Result:
        settings, share = self._settings, self._settings.share
        not_promoted = f"Version {version} passed, but is not promoted"
        by_hand = f"To serve it: reelrank models promote {version}"
        if began_with.held:
            cause = "someone has rolled back, and it may have learned the same again"
            return Result("held", f"{not_promoted}: {cause}. {by_hand}", version)
        self._lock.check()
        try:
            self._registry.promote(
                version, share, goal=settings.goal, automatic=settings.auto, reason=reason, seen=began_with
            )
        except ConfigError as error:
            return Result("rejected", f"Version {version} passed, but was rejected: {error}", version)
        except ConflictError:
            cause = "someone changed what serves meanwhile"
            return Result("gave way", f"{not_promoted}: {cause}. {by_hand}", version)
        record_ended(self._registry, settings.home, settings.redis_url)
        role = "active" if share == 100 else f"the canary, for {share:g}% of users"
        ended = f" That ends the canary {began_with.canary}." if began_with.canary else ""
        outcome: Outcome = "promoted" if share == 100 else "canary"
        return Result(outcome, f"Version {version} is {role}.{ended} {reason}", version)
