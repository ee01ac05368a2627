"""Item-to-item weights from where items meet: among a user's likes, in a basket, or one after the other."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from reelrank_training.arrays import Floats, Ints

# The work is quadratic, so it covers the most popular items, and of a large set a sample.
MAX_ITEMS, MAX_SET, MAX_PAIRS = 20_000, 1000, 400_000_000
# Added to the cosine's denominator, so that two items that met once are no perfect match.
SHRINKAGE = 5.0
# An item follows one of up to this many entries before it, and counts half as much the other way round.
REACH, BACKWARDS = 4, 0.5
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


def _strongest(together: Callable[[slice], csr_array], totals: Floats, count: int) -> Table:
    """For each of the first items, the `count` highest cosines and their positions."""
    lengths, count = np.sqrt(totals, dtype=np.float32), min(count, len(totals))
    positions, weights = [], []
    for start in range(0, len(lengths), _BLOCK):
        block = together(slice(start, start + _BLOCK)).toarray()
        block /= np.outer(lengths[start : start + _BLOCK], lengths) + SHRINKAGE
        np.fill_diagonal(block[:, start:], 0)
        # Among many zeros, picking from the low end is several times quicker.
        positions.append((-block).argpartition(count - 1, axis=1)[:, :count].astype(np.int32))
        weights.append(np.take_along_axis(block, positions[-1], 1))
    return np.vstack(positions), np.vstack(weights)


def in_same_sets(sets: Ints, items: Ints, count: int, rng: np.random.Generator) -> Table:
    met = _membership(sets, items, rng)
    by_item = met.T.tocsr()
    return _strongest(lambda block: by_item[block] @ met, met.sum(0), count)


def in_sequence(users: Ints, items: Ints, baskets: Ints, count: int) -> Table:
    """The arrays hold histories end to end. The order inside a basket means nothing."""
    size = min(int(items.max(initial=0)) + 1, MAX_ITEMS)
    follows = csr_array((size, size), dtype=np.float32)
    for step in range(1, REACH + 1):
        before, after = items[:-step], items[step:]
        kept = (
            (users[:-step] == users[step:])
            & (baskets[:-step] != baskets[step:])
            & (np.maximum(before, after) < size)
        )
        weights = np.full(kept.sum(), 2 ** (-step / 2), np.float32)
        follows += csr_array((weights, (before[kept], after[kept])), follows.shape)
    follows += BACKWARDS * follows.T
    return _strongest(follows.__getitem__, (follows.sum(0) + follows.sum(1)) / 2, count)
