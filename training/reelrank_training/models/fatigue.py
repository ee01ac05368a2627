"""Impression discounting: what it says that a user was shown an item and passed it over.

The score of an item passed over k times is the log of the like rate at such showings, over that at first
showings. Each rate is relative to what the user and the place would lead one to expect.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.events import IMPRESSION
from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.encoding.corpus import Corpus

MOST_TIMES = 5
# Of each user, the items passed over most lately.
MOST_ITEMS = 200
# Rates start from this many likes at the usual rate, and a fall counts from this many standard errors.
_PRIOR_LIKES, _BEYOND_NOISE = 5, 2


class Showings(NamedTuple):
    """Each time that a user was shown an item which they had had no event with."""

    rows: Ints
    times_before: Ints
    liked: Flags
    # Whether it is the last of its user and item, who have still had no event.
    stands: Flags


def _is_showing(corpus: Corpus) -> Flags:
    schema, log = corpus.schema, corpus.log
    labels_are_showings = schema.target is None or IMPRESSION in schema.event_weights
    # Without times, the order of a user's labels is unknown.
    return log.labelled if schema.feedback == "click" and schema.timed and labels_are_showings else log.shown


def _showings(corpus: Corpus, rows: Ints, is_showing: Flags) -> Showings:
    log = corpus.log
    rows = rows[np.lexsort((~is_showing[rows], log.time[rows], log.item[rows], log.user[rows]))]
    begins = np.append(True, (np.diff(log.user[rows]) != 0) | (np.diff(log.item[rows]) != 0))
    pair, shown, is_event = begins.cumsum() - 1, is_showing[rows], ~log.types.are(IMPRESSION)[rows]

    def earlier_in_pair(flags: Flags) -> Ints:
        before = flags.cumsum() - flags
        return np.asarray(before - before[begins][pair])

    # A like answers the latest showing.
    run = (begins | shown).cumsum() - 1
    liked = np.bincount(run, log.liking[rows] > 0)[run] > 0
    stands = np.append(begins[1:], True) & (np.bincount(pair, is_event)[pair] == 0)
    kept = shown & (earlier_in_pair(is_event) == 0)
    return Showings(rows[kept], earlier_in_pair(shown)[kept], liked[kept], stands[kept])


def _scores_by_times(corpus: Corpus, showings: Showings) -> Floats:
    """From 0 times to `MOST_TIMES`. They never rise."""
    log, liked = corpus.log, showings.liked
    users, expected = log.user[showings.rows], log.lift_by_place()[log.place[showings.rows]]
    expected = expected * (liked.sum() + 1) / expected.sum()
    expected *= ((np.bincount(users, liked) + 1) / (np.bincount(users, expected) + 1))[users]
    times = np.minimum(showings.times_before, MOST_TIMES)
    found, due = (np.bincount(times, values, MOST_TIMES + 1) for values in (liked, expected))
    due *= (found[0] + _PRIOR_LIKES) / (due[0] + _PRIOR_LIKES)
    is_clear = due - found > _BEYOND_NOISE * np.sqrt(due * (1 + due / due[0]))
    return np.minimum.accumulate(np.log((found + _PRIOR_LIKES) / (due + _PRIOR_LIKES)) * is_clear)


def fatigue_arrays(corpus: Corpus, rows: Ints) -> dict[str, NDArray[np.generic]]:
    """What was passed over in these log rows. No arrays, unless such items do worse.

    The whole log decides that, since a part of it may be too little to tell.
    """
    log, is_showing = corpus.log, _is_showing(corpus) & ~corpus.log.of_crowd
    if not is_showing.any():
        return {}
    showings = _showings(corpus, np.arange(len(log)), is_showing)
    if not showings.times_before.any() or not (by_times := _scores_by_times(corpus, showings)).any():
        return {}
    if len(rows) < len(log):
        showings = _showings(corpus, rows, is_showing)
    scores = by_times[np.minimum(showings.times_before + 1, MOST_TIMES)]
    kept = np.flatnonzero(showings.stands & (scores < 0))
    kept = kept[np.lexsort((-log.time[showings.rows[kept]], log.user[showings.rows[kept]]))]
    users = log.user[showings.rows[kept]]
    kept = kept[np.arange(len(kept)) - users.searchsorted(users) < MOST_ITEMS]
    passed_over = np.zeros(len(kept), [("item", "i4"), ("score", "f4")])
    passed_over["item"], passed_over["score"] = log.item[showings.rows[kept]], scores[kept]
    bounds = log.user[showings.rows[kept]].searchsorted(np.arange(-1, len(corpus.users) + 1))
    return {files.PASSED_OVER: passed_over, files.PASSED_OVER_BOUNDS: bounds}
