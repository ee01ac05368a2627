"""Durable files under one root, on any fsspec file system."""

import fcntl
import os
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from reelrank.errors import ConfigError, ReelrankError, RegistryError

# No job writes for this long, so a staging folder of this age was left by a killed one.
_ABANDONED_SECONDS = 24 * 3600
_ATTEMPTS = 50
# What S3 answers to a conditional write that another write has overtaken.
_OVERTAKEN = (409, 412)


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


class Storage:
    def __init__(self, url: str) -> None:
        try:
            self._fs, root = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise ConfigError(f"--models: {error}. For s3://, install the `s3` extra.") from None
        self._root: str = root.rstrip("/")
        self.is_local = isinstance(self._fs, LocalFileSystem)
        self._place = self._root if self.is_local else self._fs.unstrip_protocol(self._root)
        self._s3 = "s3" in self._fs.protocol
        if self._s3:
            _limit_waiting(self._fs)

    @contextmanager
    def _reaching(self, action: str) -> Iterator[None]:
        try:
            yield
        except ReelrankError:
            raise
        # Each fsspec back end raises its own client's errors.
        except Exception as error:
            refused = isinstance(error, PermissionError) and not self.is_local
            cause = (
                f"{str(error).rstrip('.')}. Check the credentials and what they may do." if refused else error
            )
            raise RegistryError(f"cannot {action} in the registry at {self._place}: {cause}") from error

    def read(self, name: str) -> bytes | None:
        with self._reaching(f"read {name}"), suppress(FileNotFoundError):
            # To read in parts, s3fs would first ask for the size, and list the folder if there is none.
            whole = {"max_concurrency": 1} if self._s3 else {}
            return bytes(self._fs.cat_file(f"{self._root}/{name}", **whole))
        return None

    def write(self, name: str, content: bytes) -> None:
        """All or nothing, and durable on return."""
        with self._reaching(f"write {name}"):
            if not self.is_local:
                self._fs.pipe_file(f"{self._root}/{name}", content)
                return
            target = Path(self._root, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            with self.staging() as folder:
                (folder / "file").write_bytes(content)
                _sync(folder / "file")
                (folder / "file").replace(target)
            _sync(target.parent)

    def create(self, name: str, content: bytes) -> bool:
        """Write a file only if there is none. Return whether it now holds `content`."""
        return self._swap(name, None, None, content)

    def update(self, name: str, change: Callable[[bytes | None], bytes]) -> bytes:
        """Compare and set: if another writer came between, `change` is called again on what that one left."""
        for attempt in range(_ATTEMPTS):
            # The tag first: should the file change before it is read, the write fails.
            tag, before = self._tag(name), self.read(name)
            after = change(before)
            if after == before or self._swap(name, tag, before, after):
                return after
            time.sleep(random.uniform(0, 0.01 * attempt))
        raise RegistryError(f"cannot write {name} in the registry at {self._place}: others keep changing it")

    def _tag(self, name: str) -> str | None:
        with self._reaching(f"read {name}"), suppress(FileNotFoundError):
            return self._fs.info(f"{self._root}/{name}").get("ETag") if self._s3 else None
        return None

    def _swap(self, name: str, tag: str | None, before: bytes | None, after: bytes) -> bool:
        with self._reaching(f"write {name}"):
            if self._s3:
                # Ceph takes a tag only without the quotes that the standard asks for.
                conditions = (
                    [{"IfMatch": tag}, {"IfMatch": tag.strip('"')}] if tag else [{"IfNoneMatch": "*"}]
                )
                return any(self._put_if(name, condition, after) for condition in conditions)
            with self._alone():
                if (found := self.read(name)) == before:
                    self.write(name, after)
                return found in (before, after)

    def _put_if(self, name: str, condition: dict[str, str], content: bytes) -> bool:
        try:
            self._fs.pipe_file(f"{self._root}/{name}", content, **condition)
        except OSError as error:
            reply = getattr(error.__cause__, "response", {})
            if reply.get("ResponseMetadata", {}).get("HTTPStatusCode") not in _OVERTAKEN:
                raise
            # The client repeats a write whose reply was lost, and so may have overtaken itself.
            return self.read(name) == content
        return True

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Keep other processes out of a folder. The system frees the lock if this one dies."""
        if not self.is_local:
            yield
            return
        Path(self._root).mkdir(parents=True, exist_ok=True)
        with Path(self._root, "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _listing(self, folder: str) -> dict[str, int | None]:
        """Each file's size, and None for a folder."""
        with self._reaching(f"list {folder}"), suppress(FileNotFoundError):
            own = f"{self._root}/{folder}".rstrip("/")
            # Consoles mark a folder on S3 with an empty object of its name, which is listed within it.
            paths = {one["name"].rstrip("/"): one for one in self._fs.ls(own, detail=True)}
            return {
                path.rpartition("/")[2]: one["size"] if one["type"] == "file" else None
                for path, one in sorted(paths.items())
                if path != own
            }
        return {}

    def names(self, folder: str) -> list[str]:
        return list(self._listing(folder))

    def sizes(self, folder: str) -> dict[str, int]:
        """Of the files directly in a folder, by name."""
        return {name: size for name, size in self._listing(folder).items() if size is not None}

    @property
    def place(self) -> str:
        return str(self._place)

    def remove(self, name: str) -> None:
        with self._reaching(f"remove {name}"), suppress(FileNotFoundError):
            path = f"{self._root}/{name}".rstrip("/")
            if self.is_local:
                self._fs.rm(path, recursive=True)
                return
            # One by one: S3 answers a bulk delete with a 200, even for the keys that it refused.
            for key in self._fs.find(path):
                self._fs.rm_file(key)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty local folder, from which a local registry can rename. It is removed afterwards."""
        parent = Path(self._root, "staging") if self.is_local else None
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

    def _move_in(self, directory: Path, target: str, last: str) -> None:
        """Where a folder cannot appear in one step, the file `last` does so after all others."""
        paths = sorted(directory.iterdir(), key=lambda path: path.name == last)
        if self.is_local:
            for path in [*paths, directory]:
                _sync(path)
            Path(target).parent.mkdir(exist_ok=True)
            directory.rename(target)
            _sync(Path(target).parent)
        else:
            for path in paths:
                self._fs.put_file(str(path), f"{target}/{path.name}")

    def _sweep_staging(self) -> None:
        for folder in Path(self._root, "staging").glob("*") if self.is_local else ():
            with suppress(FileNotFoundError):
                if time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(folder)
