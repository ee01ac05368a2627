"""Latent semantic analysis (Deerwester et al., 1990) of titles and features: the content vectors."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from reelrank.bundle import files
from reelrank.engine.content import TITLE, TITLE_ROWS, content_slots
from reelrank_training.arrays import Floats
from reelrank_training.encoding.corpus import Corpus

DIRECTIONS = 32
MAX_ITEMS = 50_000


def _projection(values: csr_array) -> Floats:
    """[values, directions]. A value that one item alone has, or every item, likens nothing."""
    holders, count = (values != 0).sum(0), values.shape[0]
    # Every item has all of a vector's numbers, and it is their sizes that differ.
    is_dense = bool((values.data < 0).any())
    idf = (holders > 1) * (1.0 if is_dense else np.log(count / np.maximum(holders, 1)))
    if not (directions := min(DIRECTIONS, count, np.count_nonzero(idf))):
        return np.zeros((len(idf), 0))
    basis = randomized_svd(normalize(values @ diags_array(idf)), directions, n_iter=3, random_state=0)[2]
    return np.asarray(idf[:, None] * basis.T)


def content_arrays(corpus: Corpus) -> dict[str, NDArray[np.generic]]:
    layout, slots = corpus.layout, corpus.item_slots.take(slice(MAX_ITEMS))
    titles = corpus.items["title"][:MAX_ITEMS].to_pylist()
    rows, weights = content_slots(layout, slots.rows.astype(np.int64), slots.weights, titles)
    # A field's first row stands for a missing value, which belongs to no part.
    named = [name for field in layout.item[1:] for name in ("", *[field.kind] * (field.size - 1))]
    part_of_row = np.array([*named, *[TITLE] * TITLE_ROWS])
    owners = np.arange(len(rows)).repeat(rows.shape[1])
    values = csr_array((weights.ravel(), (owners, rows.ravel())), (len(rows), len(part_of_row)))
    blocks, parts = [], []
    for part in filter(None, dict.fromkeys(part_of_row.tolist())):
        own = _projection(values[:, part_of_row == part])
        blocks.append(np.zeros((len(part_of_row), own.shape[1]), np.float32))
        blocks[-1][part_of_row == part] = own
        parts += [part] * own.shape[1]
    return {files.CONTENT_PROJECTION: np.hstack(blocks), files.CONTENT_PARTS: np.array(parts, str)}
