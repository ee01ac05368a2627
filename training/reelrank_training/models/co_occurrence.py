"""Item-to-item weights from the sets in which items meet: a user's likes, or a basket."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from reelrank_training.arrays import Ints

# The work is quadratic, so it covers the most popular items, and of a large set a sample.
MAX_ITEMS, MAX_SET, MAX_PAIRS = 20_000, 1000, 400_000_000
# Added to the cosine's denominator, so that two items that met once are no perfect match.
SHRINKAGE = 5.0
_BLOCK = 1000

Table = tuple[NDArray[np.int32], NDArray[np.float32]]


def _membership(sets: Ints, items: Ints, rng: np.random.Generator) -> csr_array:
    sets, items = sets[items < MAX_ITEMS], items[items < MAX_ITEMS]
    sizes = np.bincount(sets, minlength=1)
    pairs = np.square(np.minimum(sizes, MAX_SET), dtype=float).sum()
    kept = (rng.random(len(sizes)) * pairs < MAX_PAIRS)[sets] & (
        rng.random(len(sets)) * sizes[sets] < MAX_SET
    )
    shape = len(sizes), items.max(initial=0) + 1
    met = csr_array((np.ones(kept.sum(), np.float32), (sets[kept], items[kept])), shape)
    met.data[:] = 1
    return met


def cosines(sets: Ints, items: Ints, count: int, rng: np.random.Generator) -> Table:
    """For each of the first items, the `count` most similar: their positions, and the cosines."""
    met = _membership(sets, items, rng)
    by_item, lengths = met.T.tocsr(), np.sqrt(met.sum(0))
    count, positions, weights = min(count, len(lengths)), [], []
    for start in range(0, len(lengths), _BLOCK):
        block = (by_item[start : start + _BLOCK] @ met).toarray()
        block /= np.outer(lengths[start : start + _BLOCK], lengths) + SHRINKAGE
        np.fill_diagonal(block[:, start:], 0)
        positions.append(block.argpartition(-count, axis=1)[:, -count:].astype(np.int32))
        weights.append(np.take_along_axis(block, positions[-1], 1))
    return np.vstack(positions), np.vstack(weights)
