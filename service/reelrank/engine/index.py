"""Find the items whose vectors have the highest product with a probe: by a scan, or among many by faiss."""

import math
import threading
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from reelrank.engine.compiled import Floats, Mask, Positions, inlined, kernel

# Up to this many items, a scan is as quick as the index. The index looks at about as many.
MOST_SCANNED = 8192
# faiss vectorises its scan only for widths that are a multiple of this.
_LANES = 16


class Allowed(Protocol):
    allowed: Mask
    count: int

    @property
    def members(self) -> Positions: ...
    @property
    def bitmap(self) -> np.ndarray: ...


@inlined
def dot(left: Floats, right: Floats) -> float:
    total = np.float32(0)
    for at in range(len(left)):
        total += left[at] * right[at]
    return total  # type: ignore[return-value]


@kernel
def products(table: Floats, first_column: int, probe: Floats, positions: Positions) -> Floats:
    """[positions, 1]."""
    found = np.empty((len(positions), 1), np.float32)
    for row, item in enumerate(positions):
        found[row, 0] = dot(probe, table[item, first_column:])
    return found


def _keys(vectors: Floats) -> Floats:
    keys = np.zeros((len(vectors), _LANES * math.ceil(vectors.shape[1] / _LANES)), np.float32)
    keys[:, : vectors.shape[1]] = vectors
    return keys


def _built(vectors: Floats) -> Any:
    # Imported here, so that a worker with a small catalogue does not pay its memory.
    import faiss

    keys = _keys(vectors)
    index = faiss.index_factory(keys.shape[1], f"IVF{math.isqrt(len(keys))},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.max_points_per_centroid = 48
    index.train(keys)
    index.add(keys)
    return index


def _is_large(vectors: Floats) -> bool:
    return len(vectors) > MOST_SCANNED and vectors.shape[1] > 0


def write(path: Path, vectors: Floats) -> None:
    if _is_large(vectors):
        import faiss

        faiss.serialize_index(_built(vectors)).tofile(path)


class Index:
    """Over the columns of a table from `first_column` on. A large table that has no file is indexed now."""

    def __init__(self, table: Floats, first_column: int, path: Path) -> None:
        self._table, self._first, self._index = table, first_column, None
        # faiss lets other threads run while it searches.
        self._lock = threading.Lock()
        if _is_large(vectors := table[:, first_column:]):
            import faiss

            self._faiss = faiss
            self._index = faiss.read_index(str(path)) if path.exists() else _built(vectors)
            self._index.make_direct_map()

    def follow(self, table: Floats, positions: Positions) -> None:
        """These rows have changed, or have been added at the end."""
        self._table = table
        if index := self._index:
            # For the calling thread. The other cores are other workers'.
            self._faiss.omp_set_num_threads(1)
            changed, added = positions[positions < index.ntotal], table[index.ntotal : positions.max() + 1]
            with self._lock:
                index.update_vectors(changed, _keys(table[changed, self._first :]))
                index.add(_keys(added[:, self._first :]))

    def nearest(self, probes: Floats, scope: Allowed, count: int) -> tuple[Positions, Floats, Positions]:
        """For each probe, items that include about the best `count` allowed ones, and their products.

        The last array says where each probe's part starts in the other two, and its length.
        """
        index, table, first = self._index, self._table, self._first
        if index is None or scope.count <= MOST_SCANNED:
            members = scope.members
            if 4 * len(members) > len(table):
                # Reading the table in place beats copying most of its rows.
                members = np.arange(len(scope.allowed))
                merits = probes @ table[: len(members), first:].T
            else:
                merits = probes @ table[members, first:].T
            parts = [(0, at * len(members), len(members)) for at in range(len(probes))]
            return members, merits.reshape(-1, 1), np.array(parts)
        # faiss holds bare pointers to these two, so they need names until the search ends.
        bitmap = scope.bitmap
        selector = self._faiss.IDSelectorBitmap(bitmap)
        lists = math.ceil(index.nlist * max(MOST_SCANNED, 20 * count) / scope.count)
        parameters = self._faiss.SearchParametersIVF(sel=selector, nprobe=min(lists, index.nlist))
        with self._lock:
            found = index.search(_keys(probes), count, params=parameters)[1]
        merits = table[found, first:] @ probes[:, :, None]
        parts = [(at * count, at * count, size) for at, size in enumerate((found >= 0).sum(axis=1).tolist())]
        return found.ravel(), merits.reshape(-1, 1), np.array(parts)
