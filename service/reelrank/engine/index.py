"""A nearest-neighbour index that shortlists a large catalogue for the full model.

It holds a linear stand-in for the score: the retrieval and popularity terms as they are, plus the
click logit times the slope of log(probability) around where good items lie. In that logit, the deep
part is each item's output for an average query.

Keys are centred and then scaled so that real queries are white. A distance between keys is then the
expected difference of their scores, which is what clustering and quantisation should preserve.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.engine.graphs import CPU, Floats, Graph, ItemTables, Positions

# Up to this many items, scoring them all is as quick as searching.
EXHAUSTIVE_ITEMS = 4096
_LOG_SIGMOID_SLOPE = 0.3
# A search covers at least this many lists, this share of them, and this many items for each one wanted.
_PROBES, _PROBED_SHARE, _SCANNED = 24, 0.05, 20
_MEMBERS = 8
# faiss vectorises its scan only for widths that are a multiple of this.
_LANES = 16


def _weighings(manifest: Manifest, width: int) -> Floats:
    """For the score and for the click logit, the matrix from [query vector, 1] to the keys' weights."""
    blend, is_fm = manifest.blend, np.arange(width) < manifest.graphs.fm_width
    click = blend.click * manifest.calibration.slope * _LOG_SIGMOID_SLOPE
    matrices = np.zeros((2, width + 1, width + 2), np.float32)
    for matrix, (logit, taste, popularity) in zip(
        matrices, [(click, blend.taste, blend.popularity), (1, 0, 0)], strict=True
    ):
        matrix[:width, :width] = np.diag(np.where(is_fm, logit, taste))
        matrix[width, width:] = logit, popularity
    return matrices


def _keys(directory: Path, tables: ItemTables, likes: Floats, vectors: Floats, hidden: Floats) -> Floats:
    """[item vector, deep part, log(1 + likes)], centred."""
    graph = Graph(directory / files.PAIR_GRAPH, CPU, 1)
    average = vectors.mean(axis=0, keepdims=True), hidden.mean(axis=0, keepdims=True)
    parts = np.array_split(np.arange(len(likes)), math.ceil(len(likes) / 8192))
    deep = np.concatenate([tables.score(graph, ["deep"], *average, part)[0] for part in parts])
    keys: Floats = np.column_stack([tables.vectors[: len(likes)], deep, np.log1p(likes)])
    keys -= keys.mean(axis=0, dtype=np.float64)
    return keys


def build(
    directory: Path, manifest: Manifest, tables: ItemTables, likes: Floats, queries: dict[str, Any]
) -> None:
    """`queries` is a feed of the query graph that resembles real requests."""
    import faiss

    vectors, hidden = Graph(directory / files.QUERY_GRAPH, CPU, 1).run(["vector", "hidden"], queries)
    weighings = _weighings(manifest, vectors.shape[1])
    probes = np.concatenate(np.pad(vectors, ((0, 0), (0, 1)), constant_values=1) @ weighings, dtype=float)
    variances, axes = np.linalg.eigh(probes.T @ probes / len(probes))
    # A direction that no sampled query takes may still matter to a later one.
    scales = np.sqrt(np.maximum(variances, 1e-5 * variances[-1]))
    lanes = np.eye(len(axes), _LANES * math.ceil(len(axes) / _LANES))
    keys = _keys(directory, tables, likes, vectors, hidden) @ (axes * scales @ lanes).astype(np.float32)

    lists = min(int(3 * math.sqrt(len(keys))), len(keys) // 40)
    index = faiss.index_factory(keys.shape[1], f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.max_points_per_centroid = 48
    index.train(keys)
    index.add(keys)
    faiss.serialize_index(index).tofile(directory / files.INDEX)
    np.save(directory / files.INDEX_PROBES, (weighings @ (axes / scales) @ lanes).astype(np.float32))


class Index:
    def __init__(self, directory: Path) -> None:
        # Imported here, so that a worker with a small catalogue does not pay its memory.
        import faiss

        self._faiss = faiss
        self._index = faiss.read_index(str(directory / files.INDEX))
        self._probes = files.read_array(directory, files.INDEX_PROBES)
        self._centroids = self._index.quantizer.reconstruct_n()
        lists = self._index.invlists
        self._sizes = np.array([lists.list_size(at) for at in range(lists.nlist)])
        # Some members of each list, to estimate how much of it a filter lets through.
        self._members = np.zeros((lists.nlist, _MEMBERS), np.int64)
        for at in self._sizes.nonzero()[0].tolist():
            ids = faiss.rev_swig_ptr(lists.get_ids(at), lists.list_size(at))
            self._members[at] = ids[np.arange(_MEMBERS) * len(ids) // _MEMBERS]
        self._mean_size = float(self._sizes.mean())
        self._least_met = max(_PROBES, _PROBED_SHARE * lists.nlist) * self._mean_size

    def search(
        self, vector: Floats, by_click: bool, count: int, allowed: NDArray[np.bool_] | None = None
    ) -> Positions:
        """About the best `count` allowed positions; fewer only if there are no more."""
        matrix = self._probes[int(by_click)]
        probe = vector[None] @ matrix[:-1] + matrix[-1]
        # The lists follow the score, and say too little about the click logit alone.
        to_meet = self._index.ntotal if by_click else max(self._least_met, _SCANNED * count)
        lists = math.ceil(to_meet / self._mean_size)
        parameters = self._faiss.SearchParametersIVF()
        if allowed is not None:
            # faiss holds bare pointers to these two, so they need names until the search ends.
            bitmap = np.packbits(allowed, bitorder="little")
            selector = self._faiss.IDSelectorBitmap(bitmap)
            parameters.sel = selector
            # What a filter lets through may all lie far from the query, where the lists' order says less.
            passing = allowed.take(self._members).mean(axis=1) * self._sizes
            nearest_first = passing[(self._centroids @ -probe[0]).argsort()]
            lists = int(nearest_first.cumsum().searchsorted(2 * to_meet)) + 1
        while True:
            parameters.nprobe = min(lists, len(self._sizes))
            (found,) = self._index.search(probe, count, params=parameters)[1]
            if found[-1] >= 0 or lists >= len(self._sizes):
                return np.asarray(found[found >= 0])
            lists *= 4
