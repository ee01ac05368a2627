"""What the signals need of a log beside the trained models, all in closed form."""

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.engine import counts
from reelrank.engine.signals.repeats import FULL_OF_REPEATS
from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.models.co_occurrence import in_same_sets, in_sequence
from reelrank_training.models.fatigue import fatigue_arrays

CO_LIKES, BASKET_NEIGHBOURS, SUCCESSORS = 128, 64, 64
# A log has baskets if this share of its likes are taken together with another.
LEAST_BASKET_SHARE = 0.2
# An item's rate of repeats counts this many more users at the average rate.
_PRIOR_USERS = 10


def _pairs(corpus: Corpus, rows: Ints) -> Ints:
    return corpus.log.user[rows].astype(np.int64) * len(corpus.items) + corpus.log.item[rows]


def _entries(corpus: Corpus, rows: Ints) -> Ints:
    return np.intersect1d(rows, corpus.histories.log_rows, assume_unique=True)


def _likes(corpus: Corpus, rows: Ints) -> tuple[Ints, Floats]:
    """Of each user's likes of an item, the latest row and the greatest strength."""
    log = corpus.log
    liked = rows[log.liking[rows] > 0][::-1]
    _, latest, pair = np.unique(_pairs(corpus, liked), return_index=True, return_inverse=True)
    worths = log.place_weights(liked) * np.where(log.shown[liked], log.response_reliability(), 1)
    strengths = np.zeros(len(latest), np.float32)
    np.maximum.at(strengths, pair, (log.liking[liked] * worths).astype(np.float32))
    return liked[latest], strengths


def long_run_likes(corpus: Corpus, rows: Ints) -> Floats:
    """Per catalogue position, the users who like the item, each by how much."""
    latest, strengths = _likes(corpus, rows)
    return np.bincount(corpus.log.item[latest], strengths, len(corpus.items)).astype(np.float32)


def _repeated(corpus: Corpus, rows: Ints) -> tuple[Ints, Flags]:
    """The likes among the rows, and whether each one's item was in the history before its basket."""
    entries = _entries(corpus, rows)
    _, firsts, pair = np.unique(_pairs(corpus, entries), return_index=True, return_inverse=True)
    again, liked = (
        corpus.baskets[entries] != corpus.baskets[entries[firsts]][pair],
        corpus.log.clicked[entries],
    )
    return entries[liked], again[liked]


def repeat_share(corpus: Corpus) -> float:
    again = _repeated(corpus, np.arange(len(corpus.log)))[1]
    return float(again.mean()) if len(again) else 0.0


def _repeat_rates(corpus: Corpus, rows: Ints) -> Floats:
    """The log of each item's share of users who take it again, over the average share."""
    likes, again = _repeated(corpus, rows)
    users, returning = (long_run_likes(corpus, part) for part in (likes, likes[again]))
    average = (returning.sum() + 1) / (users.sum() + 2)
    rates = (returning + _PRIOR_USERS * average) / (users + _PRIOR_USERS)
    return np.append(np.log(rates / average), 0).astype(np.float32)


def _item_counts(corpus: Corpus, rows: Ints, likes: Ints, strengths: Floats) -> NDArray[np.void]:
    log, records = corpus.log, counts.blank(len(corpus.items) + 1)
    firsts = rows[np.unique(_pairs(corpus, rows), return_index=True)[1]]
    counts.add_chances(records, log.item[firsts].astype(np.int64), log.time[firsts].astype(float))
    if len(likes):
        counts.add_likes(
            records,
            log.item[likes].astype(np.int64),
            log.time[likes].astype(float),
            strengths.astype(np.float32),
        )
    return records


def signal_arrays(corpus: Corpus, rows: Ints, repeats: float, seed: int) -> dict[str, NDArray[np.generic]]:
    """From these log rows, by file name."""
    log, rng = corpus.log, np.random.default_rng(seed)
    likes, strengths = _likes(corpus, rows)
    arrays: dict[str, NDArray[np.generic]] = {files.ITEM_COUNTS: _item_counts(corpus, rows, likes, strengths)}
    arrays[files.CO_LIKES], arrays[files.CO_LIKE_WEIGHTS] = in_same_sets(
        log.user[likes], log.item[likes], CO_LIKES, rng
    )
    if corpus.schema.timed and not log.shuffled_ties:
        entries = _entries(corpus, rows)
        table = in_sequence(log.user[entries], log.item[entries], corpus.baskets[entries], SUCCESSORS)
        arrays[files.SUCCESSORS], arrays[files.SUCCESSOR_WEIGHTS] = table
    if repeats >= FULL_OF_REPEATS:
        arrays[files.REPEAT_RATES] = _repeat_rates(corpus, rows)
    sizes = np.bincount(corpus.baskets[log.clicked])
    if sizes[sizes > 1].sum() > LEAST_BASKET_SHARE * sizes.sum():
        liked = rows[log.clicked[rows]]
        table = in_same_sets(corpus.baskets[liked], log.item[liked], BASKET_NEIGHBOURS, rng)
        arrays[files.BASKETS], arrays[files.BASKET_WEIGHTS] = table
    return arrays | fatigue_arrays(corpus, rows)
