"""What is known about a value before any label is read. The click model's priors depend on it."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array
from sklearn.utils.extmath import randomized_svd

from reelrank_training.arrays import Floats, Ints
from reelrank_training.encoding.corpus import Corpus

DIRECTIONS = 16
# Added to every count, so that small isolated groups do not take up the directions.
EXTRA_ROWS = 1.0


class Covariates(NamedTuple):
    """A row per trained user and item: how often it occurs, then its place among who meets what.

    The places come from a truncated SVD of the user-item matrix, whose right vectors are `basis`.
    """

    users: Floats
    items: Floats
    basis: Floats

    @classmethod
    def of(cls, corpus: Corpus, rows: Ints, basis: Floats | None = None) -> "Covariates":
        """With the `basis` of fewer rows, the columns keep the meaning that they had there."""
        shape = (corpus.trained_users, corpus.trained_items)
        met = csr_array(
            (np.ones(len(rows), np.float32), (corpus.log.user[rows], corpus.log.item[rows])), shape
        )
        per_user, per_item = met.sum(1), met.sum(0)
        met = (
            diags_array((per_user + EXTRA_ROWS) ** -0.5) @ met @ diags_array((per_item + EXTRA_ROWS) ** -0.5)
        )
        if basis is None:
            # The first direction only repeats the counts.
            basis = randomized_svd(met, min(DIRECTIONS + 1, *shape), n_iter=4, random_state=0)[2][1:].T
        users = met @ basis
        items = met.T @ _unit(users, axis=0)
        return cls(_columns(per_user, users), _columns(per_item, items), basis)


def _unit(vectors: Floats, axis: int) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=axis, keepdims=True) + 1e-6))


def _columns(counts: Floats, places: Floats) -> Floats:
    frequency = np.log1p(counts) - np.average(np.log1p(counts), weights=counts)
    return np.column_stack([frequency, _unit(places, axis=1)]).astype(np.float32)


def knot_traits(knots: int) -> Floats:
    """A numeric field's knots on a line, so that a trend is learned before any single knot's quirk."""
    return np.linspace(-1, 1, knots, dtype=np.float32)[:, None]
