"""Find files by a path, a glob or a URL, and get at their content, compressed or not."""

import bz2
import glob
import gzip
import io
import lzma
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

import charset_normalizer
import fsspec
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.zip import ZipFileSystem

from reelrank.errors import DataError
from reelrank_training.data.postgresql import URL, without_password

DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
BLOCK_LENGTH = 1 << 22


@contextmanager
def as_data_error(place: object, action: str = "read") -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    # Each file system and each compression raises its own errors.
    except Exception as error:
        remedy = ". For s3://, install the `s3` extra" if isinstance(error, ImportError) else ""
        problem = str(getattr(error, "strerror", None) or error).partition("\n")[0]
        raise DataError(f"{place}: cannot be {action}: {problem}{remedy}") from None


@dataclass(frozen=True)
class File:
    """`relative` is its path below the folder or glob that it was found by. A database has no `system`."""

    system: fsspec.AbstractFileSystem = field(compare=False)
    path: str
    shown: str
    relative: PurePath = field(compare=False)
    sheet: str = ""

    def __str__(self) -> str:
        return self.shown

    @property
    def name(self) -> PurePath:
        """In lower case, without a compression suffix."""
        name = PurePath(self.relative.name.lower())
        return name.with_suffix("") if name.suffix in DECOMPRESSORS else name

    def content(self) -> bytes:
        with as_data_error(self):
            return DECOMPRESSORS.get(self.relative.suffix.lower(), bytes)(self.system.cat_file(self.path))


def absolute(location: str) -> str:
    """As it is stored, to be read again from another folder."""
    return without_password(location) if "://" in location else str(Path(location).expanduser().absolute())


def text_blocks(file: File, content: bytes) -> list[str]:
    """The text, in blocks of whole lines."""
    # Ids and codes look like noise, so no text is too messy to accept.
    match = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=10).best()
    if match is None:
        raise DataError(f"{file}: is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    with as_data_error(file), io.TextIOWrapper(io.BytesIO(content), match.encoding) as text:
        blocks = iter(lambda: text.read(BLOCK_LENGTH) + text.readline(), "")
        return [block.replace("\ufeff", "") for block in blocks]


def _is_hidden(relative: PurePath) -> bool:
    """Archivers add such files, Excel its locks, and Spark and warehouses their markers."""
    return any(part.startswith((".", "_", "~$")) and "=" not in part for part in relative.parts)


def _walk(system: fsspec.AbstractFileSystem, folder: str, depth: int = 8) -> Iterator[str]:
    for entry in system.ls(folder, detail=True):
        path = entry["name"].rstrip("/")
        if PurePath(path).name == "_delta_log":
            raise DataError(
                f"{folder}: is a Delta table, whose files may hold deleted rows; export it as Parquet"
            )
        if path == folder or _is_hidden(PurePath(PurePath(path).name)):
            continue
        if entry["type"] == "file" or system.isfile(path):
            yield path
        elif depth:
            yield from _walk(system, path, depth - 1)


def _unzipped(file: File) -> list[File]:
    if file.relative.suffix.lower() != ".zip":
        return [file]
    with as_data_error(file, "opened as a zip"):
        system = ZipFileSystem(io.BytesIO(file.content()), skip_instance_cache=True)
        return [File(system, path, f"{file}/{path}", PurePath(path)) for path in sorted(_walk(system, ""))]


def files_at(location: str) -> list[File]:
    """The file itself, or those of a folder, a zip or a glob, in order of name."""
    if URL.match(location):
        return [File(None, without_password(location), without_password(location), PurePath("table"))]
    if named := re.fullmatch(rf"(?i)(.*({'|'.join(WORKBOOK_SUFFIXES)}))#(.+)", location):
        return [replace(file, sheet=named[3], shown=f"{file}#{named[3]}") for file in files_at(named[1])]
    with as_data_error(location):
        system, root = (
            fsspec.url_to_fs(location, use_listings_cache=False)
            if "://" in location
            else (LocalFileSystem(), absolute(location))
        )
        root = root.rstrip("/")
        if system.isfile(root):
            return _unzipped(File(system, root, location, PurePath(PurePath(root).name)))
        if system.isdir(root):
            paths, unzip = list(_walk(system, root)), False
        elif glob.has_magic(root) and (found := system.glob(root, detail=True)):
            root, unzip = re.split(r"/[^/]*[*?[]", root)[0], True
            paths = [path for path, entry in found.items() if entry["type"] == "file"]
            paths += [
                path
                for name, entry in found.items()
                if entry["type"] != "file"
                for path in _walk(system, name)
            ]
        else:
            raise DataError(f"{location}: no such file or folder")
    scheme = "".join(location.partition("://")[:2]) if "://" in location else ""
    files = [
        File(system, path, scheme + path, PurePath(path).relative_to(root)) for path in sorted(set(paths))
    ]
    files = [file for file in files if not _is_hidden(file.relative)]
    return [part for file in files for part in _unzipped(file)] if unzip else files
