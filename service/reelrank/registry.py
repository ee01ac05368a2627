"""Where versions are kept, and which of them serve. Any fsspec file system will do.

versions/<version>/   bundles; one counts once its checksum file is there
state.json            the active version, the canary, and the way back
archive/              logged events, as Parquet
erased/               one small file per erased user
"""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
import msgspec
from fsspec.implementations.local import LocalFileSystem
from msgspec import Struct
from msgspec.structs import replace

from reelrank.bundle import checksums, files
from reelrank.bundle.manifest import Manifest
from reelrank.bundle.verdict import Verdict
from reelrank.errors import ConfigError, NotFoundError, ReelrankError, RegistryError

STATE_FORMAT = 1
_VERSION = re.compile(r"\w[\w.-]*", re.ASCII)
_ROLLBACK_DEPTH = 20
# No job writes for this long, so a staging folder of this age was left by a killed one.
_ABANDONED_SECONDS = 24 * 3600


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


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _limit_waiting(s3: Any) -> None:
    """s3fs and botocore each try five times, so a silent server would be reported after six minutes."""
    s3.retries, s3.read_timeout = 2, 5
    s3.config_kwargs.setdefault("retries", {"total_max_attempts": 2, "mode": "standard"})


class Registry:
    def __init__(self, url: str) -> None:
        try:
            self._fs, root = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise ConfigError(f"--models: {error}. For s3://, install the `s3` extra.") from None
        self._root: str = root.rstrip("/")
        self._local = isinstance(self._fs, LocalFileSystem)
        self._place = self._root if self._local else self._fs.unstrip_protocol(self._root)
        if "s3" in self._fs.protocol:
            _limit_waiting(self._fs)

    @classmethod
    def at(cls, home: Path, models: str | None = None) -> "Registry":
        return cls(models or str(home / "models"))

    @contextmanager
    def _reaching(self, action: str) -> Iterator[None]:
        try:
            yield
        except ReelrankError:
            raise
        # Each fsspec back end raises its own client's errors.
        except Exception as error:
            refused = isinstance(error, PermissionError) and not self._local
            cause = f"{error}. Check the credentials and what they may do." if refused else error
            raise RegistryError(f"cannot {action} in the registry at {self._place}: {cause}") from error

    def read(self, name: str) -> bytes | None:
        with self._reaching(f"read {name}"), suppress(FileNotFoundError):
            return bytes(self._fs.cat_file(f"{self._root}/{name}"))
        return None

    def write(self, name: str, content: bytes) -> None:
        """All or nothing, and durable on return."""
        with self._reaching(f"write {name}"):
            if not self._local:
                self._fs.pipe_file(f"{self._root}/{name}", content)
                return
            target = Path(self._root, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            with self.staging() as folder:
                (folder / "file").write_bytes(content)
                _sync(folder / "file")
                (folder / "file").replace(target)
            _sync(target.parent)

    def names(self, folder: str) -> list[str]:
        with self._reaching(f"list {folder}"), suppress(FileNotFoundError):
            paths = self._fs.ls(f"{self._root}/{folder}", detail=False)
            return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)
        return []

    def remove(self, name: str) -> None:
        with self._reaching(f"remove {name}"), suppress(FileNotFoundError):
            self._fs.rm(f"{self._root}/{name}", recursive=True)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty local folder, from which a local registry can rename. It is removed afterwards."""
        parent = Path(self._root, "staging") if self._local else None
        with self._reaching("make a staging folder"):
            if parent:
                parent.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(dir=parent))
        try:
            # mkdtemp's mode would hide the bundle from a server that runs as another user.
            folder.chmod(0o755)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, directory: Path) -> str:
        """Seal a staged bundle and add it under its version's name. This does not make it serve."""
        version = files.read_manifest(directory).version
        target = f"{self._root}/versions/{version}"
        with self._reaching(f"publish {version}"):
            if self._fs.exists(target):
                raise RegistryError(f"version {version} exists already, and bundles are immutable")
            checksums.seal(directory)
            paths = sorted(directory.iterdir(), key=lambda path: path.name == checksums.CHECKSUMS)
            if self._local:
                for path in [*paths, directory]:
                    _sync(path)
                Path(target).parent.mkdir(exist_ok=True)
                directory.rename(target)
                _sync(Path(target).parent)
            else:
                for path in paths:
                    self._fs.put_file(str(path), f"{target}/{path.name}")
        return version

    @contextmanager
    def fetched(self, version: str) -> Iterator[Path]:
        """A verified private copy, removed afterwards. Files opened meanwhile stay readable.

        Weights are memory-mapped, so serving from the registry's own files would let damage to
        them, or a prune, kill the process.
        """
        with tempfile.TemporaryDirectory(prefix="reelrank-") as folder:
            copy = Path(folder, self._checked(version))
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
        if not 0 < share <= 100:
            raise ConfigError("--share must be above 0 and at most 100")
        with self.fetched(version):
            state = self.state()
        if share < 100:
            if state.active in (None, version):
                raise ConfigError("a canary needs another version to be active; promote without --share")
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
        for folder in Path(self._root, "staging").glob("*") if self._local else ():
            with suppress(FileNotFoundError):
                if time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(folder)
        return removed
