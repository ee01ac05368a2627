"""A nearest-neighbour index that shortlists a large catalogue for the full model.

It holds a linear stand-in for the score: the indexed signals as they are, and the click model roughly.

Keys are centred and then scaled so that real queries are white. A distance between keys is then the
expected difference of their scores, which is what clustering and quantisation should preserve.
"""

import copy
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.engine.blend import Signals
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.query import Queries

# A search covers at least this many lists, this share of them, and this many items for each one wanted.
_PROBES, _PROBED_SHARE, _SCANNED = 24, 0.15, 20
_MEMBERS = 8
# faiss vectorises its scan only for widths that are a multiple of this.
_LANES = 16


def keys_of(signals: Signals, typical: Queries, weights: Floats, positions: Positions) -> Floats:
    tables = (dot.table[positions] for dot in signals.indexed(typical.repeated(0, 1), weights[:1]))
    return np.hstack([signals.click.index_keys(typical, positions), *tables])


def build(directory: Path, signals: Signals, typical: Queries, weights: Floats, count: int) -> None:
    """Index the first `count` items, for queries and weights that resemble those of real requests."""
    import faiss

    by_click = np.eye(1, weights.shape[1], dtype=np.float32).repeat(len(weights), axis=0)
    probes = np.vstack([signals.index_probes(typical, one) for one in (weights, by_click)], dtype=float)
    variances, axes = np.linalg.eigh(probes.T @ probes / len(probes))
    # A direction that no sampled query takes may still matter to a later one.
    scales = np.sqrt(np.maximum(variances, 1e-5 * variances[-1]))
    lanes = np.eye(len(axes), _LANES * math.ceil(len(axes) / _LANES))
    keys = keys_of(signals, typical, weights, np.arange(count))
    keys -= keys.mean(axis=0, dtype=np.float64)
    keys = keys @ (axes * scales @ lanes).astype(np.float32)

    lists = min(int(3 * math.sqrt(len(keys))), len(keys) // 40)
    index = faiss.index_factory(keys.shape[1], f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.max_points_per_centroid = 48
    index.train(keys)
    index.add(keys)
    faiss.serialize_index(index).tofile(directory / files.INDEX)
    np.save(directory / files.INDEX_WHITENING, (axes / scales @ lanes).astype(np.float32))


class Index:
    def __init__(self, directory: Path) -> None:
        # Imported here, so that a worker with a small catalogue does not pay its memory.
        import faiss

        self._faiss = faiss
        self._index = faiss.read_index(str(directory / files.INDEX))
        self._whitening = files.read_whitening(directory)
        self._centroids = self._index.quantizer.reconstruct_n()
        self._survey()

    def with_keys(self, positions: Positions, keys: Iterable[tuple[Positions, Floats]]) -> "Index":
        """A copy in which these items have other keys, which come centred and in parts."""
        faiss, changed = self._faiss, copy.copy(self)
        # For the calling thread. The other cores are other workers'.
        faiss.omp_set_num_threads(1)
        changed._index = faiss.clone_index(self._index)
        changed._index.remove_ids(positions)
        scaling = np.linalg.pinv(self._whitening.astype(float)).T.astype(np.float32)
        for part, own in keys:
            changed._index.add_with_ids(own @ scaling, part)
        changed._survey()
        return changed

    def _survey(self) -> None:
        faiss, lists = self._faiss, self._index.invlists
        self._sizes = np.array([lists.list_size(at) for at in range(lists.nlist)])
        # Some members of each list, to estimate how much of it a filter lets through.
        self._members = np.zeros((lists.nlist, _MEMBERS), np.int64)
        for at in self._sizes.nonzero()[0].tolist():
            ids = faiss.rev_swig_ptr(lists.get_ids(at), lists.list_size(at))
            self._members[at] = ids[np.arange(_MEMBERS) * len(ids) // _MEMBERS]
        self._mean_size = float(self._sizes.mean())
        self._least_met = max(_PROBES, _PROBED_SHARE * lists.nlist) * self._mean_size

    def search(
        self, probe: Floats, by_click: bool, count: int, allowed: NDArray[np.bool_] | None, scan_for: int
    ) -> Positions:
        """About the best `count` allowed positions; fewer only if there are no more.

        It looks as far as it takes to be sure of the first `scan_for`.
        """
        probe = probe[None] @ self._whitening
        # The lists follow the score, and say too little about the click logit alone.
        to_meet = self._index.ntotal if by_click else max(self._least_met, _SCANNED * scan_for)
        lists = math.ceil(to_meet / self._mean_size)
        parameters = self._faiss.SearchParametersIVF()
        if allowed is not None:
            # faiss holds bare pointers to these two, so they need names until the search ends.
            bitmap = np.packbits(allowed, bitorder="little")
            selector = self._faiss.IDSelectorBitmap(bitmap)
            parameters.sel = selector
            # What a filter lets through may all lie far from the query, where the lists' order says less.
            passing = allowed.take(self._members, mode="clip").mean(axis=1) * self._sizes
            nearest_first = passing[(self._centroids @ -probe[0]).argsort()]
            lists = int(nearest_first.cumsum().searchsorted(2 * to_meet)) + 1
        while True:
            parameters.nprobe = min(lists, len(self._sizes))
            (found,) = self._index.search(probe, count, params=parameters)[1]
            if found[-1] >= 0 or lists >= len(self._sizes):
                return np.asarray(found[found >= 0])
            lists *= 4
