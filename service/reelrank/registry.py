"""Where versions are kept, and which of them serve.

versions/<version>/   bundles; one counts once its checksum file is there
state.json            what serves, the way back, the experiments, the history, and retraining's runs
experiments/          the results of each
archive/              logged events, as Parquet
erased/               one small file per erased user
"""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from reelrank.bundle import checksums, files
from reelrank.bundle.manifest import Manifest
from reelrank.bundle.verdict import Verdict
from reelrank.errors import ConfigError, ConflictError, NotFoundError, RegistryError
from reelrank.scenarios import unservable
from reelrank.state import POSITIVE, STATE_FORMAT, Experiment, Run, State
from reelrank.storage import Storage

_VERSION = re.compile(r"\w[\w.-]*", re.ASCII)
_STATE = "state.json"


def check_share(share: float) -> None:
    if not 0 < share <= 100:
        raise ConfigError("--share must be above 0 and at most 100")


class Registry(Storage):
    @classmethod
    def at(cls, home: Path, models: str | None = None) -> "Registry":
        return cls(models or str(home / "models"))

    def publish(self, directory: Path) -> str:
        """Seal a staged bundle and add it under its version's name. This does not make it serve."""
        version = files.read_manifest(directory).version
        target = f"{self._root}/versions/{version}"
        with self._reaching(f"publish {version}"):
            if self._fs.exists(target):
                raise RegistryError(f"version {version} exists already, and bundles are immutable")
            checksums.seal(directory)
            self._move_in(directory, target, last=checksums.CHECKSUMS)
        return version

    @contextmanager
    def fetched(self, version: str) -> Iterator[Path]:
        """A verified private copy, removed afterwards. Files opened meanwhile stay readable.

        Weights are memory-mapped, so serving from the registry's own files would let damage to
        them, or a prune, kill the process.
        """
        with self._reaching(f"find a temporary folder for {self._checked(version)}"):
            scratch = tempfile.TemporaryDirectory(prefix="reelrank-")
        with scratch as folder:
            copy = Path(folder, version)
            with self._reaching(f"fetch {version}"):
                copy.mkdir()
                names = self.names(f"versions/{version}")
                if not names:
                    raise self._missing(version)
                for name in names:
                    self._fs.get_file(f"{self._root}/versions/{version}/{name}", str(copy / name))
            checksums.verify(copy, version)
            files.read_manifest(copy)
            yield copy

    def _checked(self, version: str) -> str:
        if len(version) > 100 or not _VERSION.fullmatch(version):
            raise NotFoundError("that is not a version's name; see `reelrank models list`")
        return version

    def _missing(self, version: str) -> NotFoundError:
        return NotFoundError(
            f"no version {version}; the registry has: {', '.join(self.versions()) or 'none'}"
        )

    def versions(self) -> list[str]:
        """Oldest first."""
        with self._reaching("list versions"):
            return [
                name
                for name in self.names("versions")
                if self._fs.exists(f"{self._root}/versions/{name}/{checksums.CHECKSUMS}")
            ]

    def bundle_file(self, version: str, name: str) -> bytes | None:
        return self.read(f"versions/{self._checked(version)}/{name}")

    def manifest(self, version: str) -> Manifest:
        text = self.bundle_file(version, files.MANIFEST)
        if text is None:
            raise self._missing(version)
        return files.parse_manifest(text, version)

    def verdict(self, version: str) -> Verdict | None:
        text = self.bundle_file(version, files.VERDICT)
        with self._reaching(f"read the verdict on {version}"):
            return msgspec.json.decode(text, type=Verdict) if text else None

    def _parsed(self, text: bytes | None) -> State:
        with self._reaching(f"read {_STATE}"):
            state = State() if text is None else msgspec.json.decode(text, type=State)
        if state.format_version != STATE_FORMAT:
            raise RegistryError(f"{_STATE} has format {state.format_version}. Upgrade reelrank.")
        return state.completed()

    def state(self) -> State:
        return self._parsed(self.read(_STATE))

    def check_present(self) -> None:
        """An unmounted folder or a missing bucket reads as empty, which must not pass for the truth."""
        if self.state().active is None:
            raise RegistryError(f"the registry at {self._place} is gone: it has no state.json")

    def active(self) -> str:
        version = self.state().active
        if version is None:
            raise NotFoundError(f"no active model in {self._place}. Fit one: reelrank-train fit DATA")
        return version

    def change(self, step: Callable[[State], State], seen: State | None = None) -> State:
        """Apply `step` to the state, atomically. With `seen`, only if the same versions still serve."""

        def changed(text: bytes | None) -> bytes:
            state = self._parsed(text)
            if seen and (state.serving, state.share) != (seen.serving, seen.share):
                raise ConflictError("someone changed what serves meanwhile; see `reelrank models list`")
            return msgspec.json.encode(step(state))

        return self._parsed(self.update(_STATE, changed))

    def record_run(self, run: Run) -> None:
        self.change(lambda state: state.with_run(run))

    def promote(
        self,
        version: str,
        share: float = 100,
        *,
        goal: str = POSITIVE,
        automatic: bool = False,
        reason: str = "",
        seen: State | None = None,
    ) -> State:
        """Make a version active or, with a share under 100, the canary."""
        check_share(share)

        def with_canary(state: State) -> State:
            if state.active is None or state.active == version:
                raise ConfigError("a canary needs another version to be active; promote without --share")
            needed, offered = (self.manifest(name).schema.features for name in (state.active, version))
            if lacking := [feature.key for feature in needed if feature not in offered]:
                raise ConfigError(
                    f"{version} cannot be a canary, as it would refuse requests that name "
                    f"{', '.join(lacking)}; promote without --share"
                )
            return state.with_canary(
                Experiment("canary", version, state.active, share, goal, automatic), reason
            )

        with self.fetched(version):
            if problems := unservable(self, self.manifest(version).schema):
                raise ConfigError(
                    f"{version} cannot serve: {'; '.join(problems)}. Change or delete that scenario first"
                )
            return self.change(
                with_canary if share < 100 else lambda state: state.promoted(version, reason), seen
            )

    def rollback(self, reason: str = "", seen: State | None = None, *, automatic: bool = False) -> State:
        """End the canary if there is one; otherwise return to the version that was active before.

        Of two rollbacks at once one fails, since together they would go back further than either meant.
        """
        seen = seen or self.state()
        if seen.canary and (active := seen.active):
            return self.change(lambda state: state.rolled_back(active, reason, automatic), seen)
        kept = set(self.versions())
        previous = [name for name in seen.previous if name in kept]
        if not previous:
            raise NotFoundError("no earlier version to roll back to")
        with self.fetched(previous[-1]):
            return self.change(lambda state: state.rolled_back(previous[-1], reason, automatic), seen)

    def prune(self, keep: int) -> list[str]:
        """Remove all but the newest `keep` versions, those serving, and the one a rollback would use."""
        versions, state = self.versions(), self.state()
        spared = {*state.serving, *state.previous[-1:], *versions[max(0, len(versions) - keep) :]}
        removed = [version for version in versions if version not in spared]
        for version in removed:
            # Without its checksums, a half-removed bundle no longer counts as a version.
            self.remove(f"versions/{version}/{checksums.CHECKSUMS}")
            self.remove(f"versions/{version}")
        self._sweep_staging()
        return removed
