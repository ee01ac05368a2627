"""The files of a bundle, and how to read the plain ones."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import earlier_formats
from reelrank.bundle.manifest import FORMAT_VERSION, Manifest
from reelrank.bundle.recent import Recent
from reelrank.bundle.tables import Tables
from reelrank.errors import BundleError
from reelrank.features.schema import Value

MANIFEST = "manifest.json"
QUERY_GRAPH, ITEM_GRAPH, PAIR_GRAPH = "query.onnx", "item.onnx", "pair.onnx"
ITEM_VECTORS, ITEM_HIDDEN = "item_vectors.npy", "item_hidden.npy"
RANKER_GRAPH, ITEM_NUMBERS = "ranker.onnx", "item_numbers.npy"
NEIGHBOURS, NEIGHBOUR_WEIGHTS = "neighbours.npy", "neighbour_weights.npy"
# The parts of a `Recent`.
RECENT = "events.npy", "impressions.npy", "item_pasts.npy"
# User u's are those from bounds[u + 1] up to bounds[u + 2], which leaves none to the unknown user, -1.
PASSED_OVER, PASSED_OVER_BOUNDS = "passed_over.npy", "passed_over_bounds.npy"
FEATURE_ARRAYS = NEIGHBOURS, NEIGHBOUR_WEIGHTS, PASSED_OVER, PASSED_OVER_BOUNDS
CONTENT_PROJECTION, CONTENT_PARTS = "content_projection.npy", "content_parts.npy"
CONTENT_VECTORS = "content_vectors.npy"
# Only where the catalogue is too large to scan.
TASTE_INDEX, CONTENT_INDEX = "taste.faiss", "content.faiss"
# Optional: a JSON list of the ids withdrawn when the version was fitted.
WITHDRAWN = "withdrawn.json"
# Where the schema has attributes: a JSON object with each one's values, by catalogue position.
ATTRIBUTES = "attributes.json"
# Optional: the gate's `Verdict`, and the training report.
VERDICT, REPORT = "verdict.json", "report.html"


class _Format(msgspec.Struct):
    format_version: int


def parse_manifest(text: bytes, version: str) -> Manifest:
    try:
        found = msgspec.json.decode(text, type=_Format).format_version
        if found in (1, 2):
            return earlier_formats.manifest(text)
        if found != FORMAT_VERSION:
            raise BundleError(f"bundle {version} has format {found}, not {FORMAT_VERSION}. Upgrade reelrank.")
        return msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BundleError(f"bundle {version} is corrupt: {MANIFEST}: {error}") from None


def read_manifest(directory: Path) -> Manifest:
    return parse_manifest((directory / MANIFEST).read_bytes(), directory.name)


@contextmanager
def writing(directory: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BundleError(f"cannot write the bundle to {directory}: {cause}") from error


def write_manifest(directory: Path, manifest: Manifest) -> None:
    (directory / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))


def read_array(directory: Path, name: str) -> NDArray[Any]:
    """Mapped copy-on-write: the catalogue can change its rows without touching the file."""
    return np.asarray(np.load(directory / name, mmap_mode="c", allow_pickle=False))


def write_arrays(directory: Path, arrays: Mapping[str, NDArray[np.generic]]) -> None:
    for name, array in arrays.items():
        np.save(directory / name, np.ascontiguousarray(array), allow_pickle=False)


def read_recent(directory: Path, manifest: Manifest, tables: Tables) -> Recent:
    if manifest.format_version < FORMAT_VERSION:
        return earlier_formats.recent(manifest, tables)
    return Recent(*(read_array(directory, name) for name in RECENT))


def read_content(directory: Path, manifest: Manifest) -> tuple[dict[str, NDArray[Any]], NDArray[Any]]:
    """The projection and its parts by file name, and the items' vectors."""
    names = CONTENT_PROJECTION, CONTENT_PARTS, CONTENT_VECTORS
    is_first = manifest.format_version == 1
    *fitted, vectors = (
        earlier_formats.no_content(manifest) if is_first else (read_array(directory, n) for n in names)
    )
    return dict(zip(names[:2], fitted, strict=True)), vectors


def write_attributes(directory: Path, columns: Mapping[str, list[Value | None]]) -> None:
    (directory / ATTRIBUTES).write_bytes(msgspec.json.encode(columns))


def read_attributes(directory: Path) -> dict[str, list[Value | None]]:
    path = directory / ATTRIBUTES
    return msgspec.json.decode(path.read_bytes()) if path.exists() else {}


def read_withdrawn(directory: Path) -> list[str]:
    path = directory / WITHDRAWN
    return msgspec.json.decode(path.read_bytes(), type=list[str]) if path.exists() else []
