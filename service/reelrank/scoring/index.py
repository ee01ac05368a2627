"""A nearest-neighbour index that shortlists a large catalogue for the full model.

It holds a linear stand-in for the score: the retrieval term and the popularity term as they are,
and the FM's output times the slope of log(probability) around where good items lie.
"""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.bundle.manifest import Blend, Manifest
from reelrank.scoring.graphs import Floats, ItemTables, Positions

# Up to this many items, scoring them all is as quick as searching.
EXHAUSTIVE_ITEMS = 4096
_LOG_SIGMOID_SLOPE = 0.3
_PROBES = 16


def build(directory: Path, manifest: Manifest, tables: ItemTables, likes: Floats) -> None:
    import faiss

    keys = np.hstack([tables.vectors[: len(likes)], np.log1p(likes)[:, None]])
    lists = int(math.sqrt(len(keys)))
    index = faiss.index_factory(keys.shape[1], f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.max_points_per_centroid = 64
    index.train(keys)
    index.add(keys)
    faiss.serialize_index(index).tofile(directory / files.INDEX)


class Index:
    def __init__(self, directory: Path, manifest: Manifest) -> None:
        # Imported here, so that a worker with a small catalogue does not pay its memory.
        import faiss

        self._faiss = faiss
        self._index = faiss.read_index(str(directory / files.INDEX))
        self._manifest = manifest

    def search(
        self, vector: Floats, blend: Blend, count: int, allowed: NDArray[np.bool_] | None
    ) -> Positions:
        """The best `count` allowed positions, or all of them if there are fewer."""
        width = self._manifest.graphs.fm_width
        click = blend.click * self._manifest.calibration.slope * _LOG_SIGMOID_SLOPE
        probe = np.concatenate([click * vector[:width], blend.taste * vector[width:], [blend.popularity]])
        parameters = self._faiss.SearchParametersIVF(nprobe=_PROBES)
        if allowed is not None:
            bitmap = np.packbits(allowed, bitorder="little")
            selector = self._faiss.IDSelectorBitmap(bitmap)
            parameters.sel = selector
        while True:
            found: Positions = self._index.search(probe[None].astype(np.float32), count, params=parameters)[
                1
            ][0]
            if found[-1] >= 0 or parameters.nprobe >= self._index.nlist:
                return found[found >= 0]
            parameters.nprobe *= 4
