"""Where versions are kept, and which of them serve.

versions/<version>/   bundles; one counts once its checksum file is there
state.json            the active version, the canary, and the way back
archive/              logged events, as Parquet
erased/               one small file per erased user
"""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from reelrank.bundle import checksums, files
from reelrank.bundle.manifest import Manifest
from reelrank.bundle.verdict import Verdict
from reelrank.errors import ConfigError, NotFoundError, RegistryError
from reelrank.storage import Storage

STATE_FORMAT = 1
_VERSION = re.compile(r"\w[\w.-]*", re.ASCII)
_ROLLBACK_DEPTH = 20


class State(Struct, frozen=True):
    format_version: int = STATE_FORMAT
    active: str | None = None
    canary: str | None = None
    # The percentage of users that the canary serves.
    share: float = 0
    # Formerly active versions, newest last.
    previous: tuple[str, ...] = ()

    @property
    def serving(self) -> list[str]:
        return [version for version in (self.active, self.canary) if version]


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

    def state(self) -> State:
        text = self.read("state.json")
        with self._reaching("read state.json"):
            state = State() if text is None else msgspec.json.decode(text, type=State)
        if state.format_version != STATE_FORMAT:
            raise RegistryError(f"state.json has format {state.format_version}. Upgrade reelrank.")
        return state

    def check_present(self) -> None:
        """An unmounted folder or a missing bucket reads as empty, which must not pass for the truth."""
        if self.state().active is None:
            raise RegistryError(f"the registry at {self._place} is gone: it has no state.json")

    def active(self) -> str:
        version = self.state().active
        if version is None:
            raise NotFoundError(f"no active model in {self._place}. Fit one: reelrank-train fit DATA")
        return version

    def _save(self, state: State) -> State:
        self.write("state.json", msgspec.json.encode(state))
        return state

    def promote(self, version: str, share: float = 100) -> State:
        """Make a version active or, with a share under 100, the canary."""
        check_share(share)
        with self.fetched(version):
            state = self.state()
        if share < 100:
            if state.active is None or state.active == version:
                raise ConfigError("a canary needs another version to be active; promote without --share")
            needed, offered = (self.manifest(name).schema.features for name in (state.active, version))
            if lacking := [feature.key for feature in needed if feature not in offered]:
                raise ConfigError(
                    f"{version} cannot be a canary, as it would refuse requests that name "
                    f"{', '.join(lacking)}; promote without --share"
                )
            return self._save(replace(state, canary=version, share=share))
        previous = tuple(name for name in (*state.previous, state.active) if name and name != version)
        return self._save(State(active=version, previous=previous[-_ROLLBACK_DEPTH:]))

    def rollback(self) -> State:
        """End the canary if there is one; otherwise return to the version that was active before."""
        state = self.state()
        if state.canary:
            return self._save(replace(state, canary=None, share=0))
        kept = set(self.versions())
        previous = [name for name in state.previous if name in kept]
        if not previous:
            raise NotFoundError("no earlier version to roll back to")
        with self.fetched(previous[-1]):
            return self._save(State(active=previous[-1], previous=tuple(previous[:-1])))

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
