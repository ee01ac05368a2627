"""Get at a file's content, in a folder or a zip, compressed or not."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import TextIO

import charset_normalizer

from reelrank.errors import DataError

File = Path | zipfile.Path

DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
# zipfile raises RuntimeError for a password or an unknown compression method.
READ_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
BLOCK_LENGTH = 1 << 22


def plain_name(file: File) -> PurePath:
    """The name in lower case, without a compression suffix."""
    name = PurePath(file.name.lower())
    return name.with_suffix("") if name.suffix in DECOMPRESSORS else name


def read_bytes(file: File) -> bytes:
    try:
        return DECOMPRESSORS.get(file.suffix.lower(), bytes)(file.read_bytes())
    except READ_ERRORS as error:
        raise DataError(f"{file}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _open_text(file: File) -> TextIO:
    content = read_bytes(file)
    # Ids and codes look like noise, so no text is too messy to accept.
    match = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=10).best()
    if match is None:
        raise DataError(f"{file}: is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return io.TextIOWrapper(io.BytesIO(content), match.encoding)


@contextmanager
def utf8_copy(file: File, rewrite: Callable[[str], str] = str) -> Iterator[Path]:
    """A scratch copy as DuckDB reads it. `rewrite` is given blocks of whole lines."""
    with TemporaryDirectory(prefix="reelrank-") as folder:
        path = Path(folder, "table")
        try:
            with _open_text(file) as text, path.open("w", encoding="utf-8", newline="") as copy:
                while block := text.read(BLOCK_LENGTH) + text.readline():
                    copy.write(rewrite(block.replace("\ufeff", "")))
        except (OSError, UnicodeError) as error:
            raise DataError(f"{file}: cannot be copied to {folder} as UTF-8: {error}") from None
        yield path


def _walk(folder: File, depth: int = 4) -> Iterator[File]:
    """Nearest first, and without the hidden files that archivers add."""
    entries: list[File] = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__"))]
    entries.sort(key=str)
    yield from (entry for entry in entries if entry.is_file())
    for entry in entries:
        if entry.is_dir() and depth:
            yield from _walk(entry, depth - 1)


@contextmanager
def files_at(location: str) -> Iterator[list[File]]:
    """The files of a folder or a zip, or else the one file itself."""
    path = Path(location).expanduser()
    if not path.exists():
        raise DataError(f"{location}: no such file or folder")
    if path.is_dir():
        # Spark and others write one Parquet table as a folder of parts.
        yield [path] if path.suffix.lower() == ".parquet" else list(_walk(path))
    elif path.suffix.lower() == ".zip":
        try:
            archive = zipfile.ZipFile(path)
        except READ_ERRORS as error:
            raise DataError(f"{location}: cannot be opened as a zip: {error}") from None
        with archive:
            yield list(_walk(zipfile.Path(archive)))
    else:
        yield [path]
