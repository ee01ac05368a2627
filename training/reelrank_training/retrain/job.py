"""One run: archive, join, fit, gate, publish, promote. It can be killed at any point and run again."""

import time

from rich.console import Console

from reelrank.bundle.manifest import Manifest
from reelrank.registry import Registry, State
from reelrank_training.recipe import Recipe
from reelrank_training.retrain.attempts import Attempt, last_attempt, record_attempt
from reelrank_training.retrain.fingerprint import DataFingerprint
from reelrank_training.retrain.lock import Lock, locked
from reelrank_training.retrain.settings import Ending, Settings
from reelrank_training.retrain.training_data import gather


def run_once(settings: Settings, console: Console) -> Ending:
    registry = Registry.at(settings.home, settings.models)
    # Before the store is opened: a mistyped --home would move the log to where no server looks.
    registry.active()
    with locked(settings) as lock:
        if lock is None:
            console.print("Another retraining run holds the lock, so this one does nothing.")
            return Ending.GAVE_WAY
        return _Run(settings, registry, lock, console).run()


class _Run:
    def __init__(self, settings: Settings, registry: Registry, lock: Lock, console: Console) -> None:
        self._settings, self._registry, self._lock, self._console = settings, registry, lock, console

    def run(self) -> Ending:
        registry, say = self._registry, self._console.print
        as_of, state = time.time(), registry.state()
        active = registry.manifest(state.active or registry.active())
        say(f"Archiving the log of the {self._lock.store.name} store.")
        say(f"Archived {self._lock.archive(registry):,} entries. Joining the archive with the sources.")
        material, recipe = gather(registry, active, self._settings, as_of), Recipe.of(active)
        say(*material.dataset.notes, sep="\n")
        earlier = DataFingerprint.read(registry, active.version)
        intake = DataFingerprint.of(material.dataset, recipe, material.withdrawn, material.source_rows)
        if version := self._already_fitted(active, earlier, intake):
            say(f"Nothing new since version {version}.")
            return Ending.DONE

        # PyTorch takes seconds to import, which a run with nothing to do is spared.
        from reelrank_training.retrain.candidate import Challenge

        challenge = Challenge(
            registry, active.version, earlier, material, intake, recipe, as_of, self._console
        )
        with registry.staging() as directory:
            verdict = challenge.build(directory)
            say("Publishing.")
            self._lock.check()
            version = registry.publish(directory)
        if verdict.passed:
            ending = self._promote(version, state)
        else:
            say(f"Version {version} was rejected; {active.version} stays active.")
            ending = Ending.REJECTED
        record_attempt(registry, Attempt(version, as_of, intake.fingerprint))
        if removed := registry.prune(self._settings.keep):
            say(f"Removed old versions: {', '.join(removed)}.")
        return ending

    def _already_fitted(
        self, active: Manifest, earlier: DataFingerprint, intake: DataFingerprint
    ) -> str | None:
        if earlier.fingerprint == intake.fingerprint:
            return active.version
        last = last_attempt(self._registry)
        if last and last.fingerprint == intake.fingerprint and last.as_of > active.as_of:
            return f"{last.version}, which is not the active one"
        return None

    def _promote(self, version: str, began_with: State) -> Ending:
        say, share = self._console.print, self._settings.share
        self._lock.check()
        if self._registry.state().serving != began_with.serving:
            say(
                f"Version {version} passed, but is not promoted: someone changed what serves meanwhile. "
                f"To serve it: reelrank models promote {version}"
            )
            return Ending.GAVE_WAY
        self._registry.promote(version, share)
        role = "active" if share == 100 else f"the canary, for {share:g}% of users"
        ended = f" That ends the canary {began_with.canary}." if began_with.canary else ""
        say(f"Version {version} is {role}.{ended}")
        return Ending.DONE
