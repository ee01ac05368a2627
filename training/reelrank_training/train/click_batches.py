"""Labelled examples for the click model."""

from typing import NamedTuple

import numpy as np

from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.examples import Examples, examples, forget, forget_entries

UNKNOWN_SHARE = 0.02
UNKNOWN_TIME_SHARE = 0.5
ANONYMOUS_SHARE = 0.01
STALE_SHARE = 0.5
MOST_MISSED = 0.25


class Labelled(NamedTuple):
    """Log rows, each with an item and a label."""

    rows: Ints
    items: Ints
    ratings: Floats
    clicked: Flags

    def take(self, indices: Ints | slice) -> "Labelled":
        return Labelled(self.rows[indices], self.items[indices], self.ratings[indices], self.clicked[indices])


def labelled(corpus: Corpus, rows: Ints, rng: np.random.Generator) -> Labelled:
    """The rows as logged. In a log of positives, each click also gets a random item as a non-click."""
    log = corpus.log
    if corpus.schema.feedback != "positive":
        return Labelled(rows, log.item[rows], log.rating[rows], log.clicked[rows])
    clicks = rows[log.clicked[rows]]
    return Labelled(
        np.append(rows, clicks),
        np.append(log.item[rows], rng.integers(corpus.trained_items, size=len(clicks))),
        np.full(len(rows) + len(clicks), np.nan),
        np.append(log.clicked[rows], np.zeros(len(clicks), bool)),
    )


def unknown_shares(ids: Ints) -> Floats:
    """How often to hide each id. Unseen ids resemble rare ones, so rare ones teach the unknown row most."""
    return 0.5 / (1 + np.bincount(ids))


class FeatureDropout:
    """Makes logged rows look like requests: some values unknown, some histories out of date."""

    def __init__(self, corpus: Corpus, rng: np.random.Generator) -> None:
        self.corpus, self.rng = corpus, rng
        self.user_shares = UNKNOWN_SHARE + unknown_shares(corpus.log.user)
        self.item_shares = UNKNOWN_SHARE + unknown_shares(corpus.log.item)
        fields = corpus.layout.query
        self.query_shares = np.array(
            [UNKNOWN_TIME_SHARE if f.kind == "time" else UNKNOWN_SHARE for f in fields]
        )
        self.describes_user = np.array([field.side == "user" for field in fields])

    def __call__(self, batch: Labelled) -> Examples:
        corpus, rng, count = self.corpus, self.rng, len(batch.rows)
        users, ends = corpus.log.user[batch.rows], corpus.histories.fresh_end[batch.rows]
        known = ends - corpus.histories.bounds[users]
        anonymous = rng.random(count) < ANONYMOUS_SHARE
        missed = np.where(rng.random(count) < STALE_SHARE, rng.random(count) * MOST_MISSED, 0)
        missed[anonymous] = 1
        rough = examples(corpus, batch.rows, batch.items, ends - np.ceil(missed * known).astype(np.int32))

        dropped = rng.random((count, len(self.query_shares))) < self.query_shares
        dropped[:, 0] = rng.random(count) < self.user_shares[users]
        forget(rough.query, corpus.layout.query, dropped | np.outer(anonymous, self.describes_user))
        dropped = rng.random((count, len(corpus.layout.item))) < UNKNOWN_SHARE
        dropped[:, 0] = rng.random(count) < self.item_shares[batch.items]
        forget(rough.item, corpus.layout.item, dropped)
        forget_entries(rough.window, rng, UNKNOWN_SHARE / 2)
        return rough
