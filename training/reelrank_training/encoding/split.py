"""Hold out the end of the log, and never part of a basket."""

from dataclasses import dataclass, replace

import numpy as np

from reelrank_training.arrays import Ints
from reelrank_training.encoding.corpus import Corpus

MAX_VALIDATION_ROWS = 100_000
# The end of a log that has fewer baskets than this, or is most of the log, says too little.
LEAST_BASKETS, MOST_SHARE = 20, 0.6
# Calibration needs rows of users that the model knows: this many for each row of the log's end.
RETURNING_SHARE = 0.8


@dataclass(frozen=True)
class Split:
    """Log rows, and per user the end of the history that the training rows make up."""

    train: Ints
    validation: Ints
    history_ends: Ints
    # The validation rows after one moment for all users. None for a log that cannot be cut so.
    later: Ints | None = None

    @classmethod
    def of(cls, corpus: Corpus, share: float, rng: np.random.Generator) -> "Split":
        """The end of a log is often all newcomers, so some earlier users' latest rows are held out too."""
        log, counts = corpus.log, np.bincount(corpus.log.user)
        labels = np.bincount(log.user, log.labelled).astype(np.int64)
        # Rounding at random puts some users with a single row into validation, as cold users.
        wanted = (labels * share + rng.random(len(counts))).astype(np.int64)
        wanted[rng.random(len(counts)) * wanted.sum() > MAX_VALIDATION_ROWS] = 0
        # All of a user's rows from the first of their wanted labels on.
        first_rows = np.append(np.flatnonzero(log.labelled), len(log))[labels.cumsum() - wanted]
        latest = (counts.cumsum() - first_rows) * (wanted > 0)
        if (later := cls._after_one_moment(corpus, share)) is not None:
            held = np.bincount(log.user[later], minlength=len(counts))
            held_labels = np.bincount(log.user[later], log.labelled[later], len(counts))
            lacking = held_labels.sum() * RETURNING_SHARE - held_labels[held < counts].sum()
            is_needed = (held_labels == 0) & (rng.random(len(counts)) * wanted.sum() < lacking)
            return replace(cls._holding(corpus, np.maximum(held, latest * is_needed)), later=later)
        split = cls._holding(corpus, latest)
        if len(split.train) and len(split.validation):
            return split
        return cls._holding(
            corpus, (np.arange(len(counts)) == counts.argmax()).astype(np.int64), whole_baskets=False
        )

    @classmethod
    def _after_one_moment(cls, corpus: Corpus, share: float) -> Ints | None:
        log = corpus.log
        if not corpus.schema.timed:
            return None
        # By labelled rows, or a night of impressions would be all of it.
        times = log.time[log.labelled]
        count = max(1, min(int(share * len(times)), MAX_VALIDATION_ROWS * len(times) // len(log)))
        held = np.bincount(log.user, log.time >= np.partition(times, -count)[-count]).astype(np.int64)
        later = cls._holding(corpus, held).validation
        is_enough = len(np.unique(corpus.baskets[later[log.clicked[later]]])) >= LEAST_BASKETS
        return later if is_enough and log.labelled[later].sum() < MOST_SHARE * len(times) else None

    def of_known_users(self, corpus: Corpus) -> Ints:
        """The validation rows that are like those which the served model will meet, if there are enough."""
        is_known = np.bincount(corpus.log.user[self.train], minlength=corpus.trained_users) > 0
        known = self.validation[is_known[corpus.log.user[self.validation]]]
        return known if 5 * len(known) > len(self.validation) else self.validation

    @classmethod
    def everything(cls, corpus: Corpus) -> "Split":
        return cls._holding(corpus, np.zeros(corpus.trained_users, np.int64), whole_baskets=False)

    @classmethod
    def _holding(cls, corpus: Corpus, held: Ints, whole_baskets: bool = True) -> "Split":
        rows, cuts = np.arange(len(corpus.log)), np.cumsum(np.bincount(corpus.log.user)) - held
        if whole_baskets:
            # A cut is clean where no later row's basket began before it. It moves back to such a place.
            is_clean = np.minimum.accumulate(corpus.baskets[::-1])[::-1] == rows
            cuts = np.append(np.maximum.accumulate(rows * is_clean), len(rows))[cuts]
        is_held = rows >= cuts[corpus.log.user]
        return cls(rows[~is_held], rows[is_held], corpus.histories.entries_before[cuts])
