"""The files of a bundle, and how to read the plain ones."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import version1
from reelrank.bundle.manifest import FORMAT_VERSION, Manifest
from reelrank.errors import BundleError
from reelrank.features.schema import Value

MANIFEST = "manifest.json"
QUERY_GRAPH, ITEM_GRAPH, PAIR_GRAPH = "query.onnx", "item.onnx", "pair.onnx"
ITEM_VECTORS, ITEM_HIDDEN = "item_vectors.npy", "item_hidden.npy"
ITEM_LIKES, ITEM_NUMBERS = "item_likes.npy", "item_numbers.npy"
NEIGHBOURS, NEIGHBOUR_WEIGHTS = "neighbours.npy", "neighbour_weights.npy"
# Each of these is there if the blend has the signal that reads it.
CO_LIKES, CO_LIKE_WEIGHTS = "co_likes.npy", "co_like_weights.npy"
SUCCESSORS, SUCCESSOR_WEIGHTS = "successors.npy", "successor_weights.npy"
BASKETS, BASKET_WEIGHTS = "baskets.npy", "basket_weights.npy"
ITEM_COUNTS, REPEAT_RATES = "item_counts.npy", "repeat_rates.npy"
# User u's are those from bounds[u + 1] up to bounds[u + 2], which leaves none to the unknown user, -1.
PASSED_OVER, PASSED_OVER_BOUNDS = "passed_over.npy", "passed_over_bounds.npy"
CONTENT_PROJECTION, CONTENT_PARTS = "content_projection.npy", "content_parts.npy"
CONTENT_VECTORS = "content_vectors.npy"
# Only where the catalogue is too large to score whole.
INDEX, INDEX_WHITENING = "index.faiss", "index_whitening.npy"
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
        if found == 1:
            return version1.manifest(text)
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


def read_whitening(directory: Path) -> NDArray[np.float32]:
    return (
        version1.whitening(directory)
        if version1.has_index(directory)
        else read_array(directory, INDEX_WHITENING)
    )


def write_attributes(directory: Path, columns: Mapping[str, list[Value | None]]) -> None:
    (directory / ATTRIBUTES).write_bytes(msgspec.json.encode(columns))


def read_attributes(directory: Path) -> dict[str, list[Value | None]]:
    path = directory / ATTRIBUTES
    return msgspec.json.decode(path.read_bytes()) if path.exists() else {}


def read_withdrawn(directory: Path) -> list[str]:
    path = directory / WITHDRAWN
    return msgspec.json.decode(path.read_bytes(), type=list[str]) if path.exists() else []
