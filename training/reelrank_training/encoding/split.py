"""Hold out the end of the log, and never part of a basket."""

from dataclasses import dataclass

import numpy as np

from reelrank_training.arrays import Ints
from reelrank_training.encoding.corpus import Corpus

MAX_VALIDATION_ROWS = 100_000
# The end of a log that has fewer baskets than this, or is most of the log, says too little.
LEAST_BASKETS, MOST_SHARE = 20, 0.6


@dataclass(frozen=True)
class Split:
    """Log rows, and per user the end of the history that the training rows make up."""

    train: Ints
    validation: Ints
    history_ends: Ints
    # Whether it is cut at one moment for all users.
    by_time: bool = False

    @classmethod
    def of(cls, corpus: Corpus, share: float, rng: np.random.Generator) -> "Split":
        log = corpus.log
        if corpus.schema.timed:
            # By labelled rows, or a night of impressions would be all of it.
            times = log.time[log.labelled]
            count = max(1, min(int(share * len(times)), MAX_VALIDATION_ROWS * len(times) // len(log)))
            later = log.time >= np.partition(times, -count)[-count]
            split = cls._holding(corpus, np.bincount(log.user, later).astype(np.int64), by_time=True)
            liked = split.validation[log.clicked[split.validation]]
            is_enough = len(np.unique(corpus.baskets[liked])) >= LEAST_BASKETS
            if is_enough and log.labelled[split.validation].sum() < MOST_SHARE * len(times):
                return split
        return cls._latest(corpus, share, rng)

    @classmethod
    def _latest(cls, corpus: Corpus, share: float, rng: np.random.Generator) -> "Split":
        """Each user's latest rows."""
        counts = np.bincount(corpus.log.user)
        # Rounding at random puts some users with a single row into validation, as cold users.
        held = (counts * share + rng.random(len(counts))).astype(np.int64)
        held[rng.random(len(counts)) * held.sum() > MAX_VALIDATION_ROWS] = 0
        split = cls._holding(corpus, held)
        if len(split.train) and len(split.validation):
            return split
        held[:] = 0
        held[counts.argmax()] = 1
        return cls._holding(corpus, held, whole_baskets=False)

    @classmethod
    def everything(cls, corpus: Corpus) -> "Split":
        return cls._holding(corpus, np.zeros(corpus.trained_users, np.int64), whole_baskets=False)

    @classmethod
    def _holding(
        cls, corpus: Corpus, held: Ints, by_time: bool = False, whole_baskets: bool = True
    ) -> "Split":
        rows, cuts = np.arange(len(corpus.log)), np.cumsum(np.bincount(corpus.log.user)) - held
        if whole_baskets:
            # A cut is clean where no later row's basket began before it. It moves back to such a place.
            is_clean = np.minimum.accumulate(corpus.baskets[::-1])[::-1] == rows
            cuts = np.append(np.maximum.accumulate(rows * is_clean), len(rows))[cuts]
        is_held = rows >= cuts[corpus.log.user]
        return cls(rows[~is_held], rows[is_held], corpus.histories.entries_before[cuts], by_time)
