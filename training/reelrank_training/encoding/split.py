"""Hold out each user's latest rows."""

from dataclasses import dataclass

import numpy as np

from reelrank_training.arrays import Ints
from reelrank_training.encoding.corpus import Corpus

MAX_VALIDATION_ROWS = 100_000


@dataclass(frozen=True)
class Split:
    """Log rows, and per user the end of the history that the training rows make up."""

    train: Ints
    validation: Ints
    history_ends: Ints

    @classmethod
    def latest(cls, corpus: Corpus, share: float, rng: np.random.Generator) -> "Split":
        counts = np.bincount(corpus.log.user)
        # Rounding at random puts some users with a single row into validation, as cold users.
        held = (counts * share + rng.random(len(counts))).astype(np.int64)
        held[rng.random(len(counts)) * held.sum() > MAX_VALIDATION_ROWS] = 0
        if held.sum() in (0, counts.sum()):
            held[:] = 0
            held[counts.argmax()] = 1
        return cls._holding(corpus, held)

    @classmethod
    def everything(cls, corpus: Corpus) -> "Split":
        return cls._holding(corpus, np.zeros(corpus.trained_users, np.int64))

    @classmethod
    def _holding(cls, corpus: Corpus, held: Ints) -> "Split":
        cuts = np.cumsum(np.bincount(corpus.log.user)) - held
        is_held = np.arange(len(corpus.log)) >= cuts[corpus.log.user]
        return cls(np.flatnonzero(~is_held), np.flatnonzero(is_held), corpus.histories.entries_before[cuts])
