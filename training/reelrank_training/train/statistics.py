"""What a bundle keeps of a log beside the trained models: its events for the live state, and its repeats."""

import numpy as np

from reelrank.bundle.recent import EVENT, NEVER, Recent, Records, blank_pasts, cut
from reelrank.digests import digest, user_key
from reelrank.engine.state.live import FEW_CHANCES
from reelrank.events import IMPRESSION
from reelrank_training.arrays import Ints
from reelrank_training.encoding.corpus import Corpus


def _pairs(corpus: Corpus, rows: Ints) -> Ints:
    return corpus.log.people(rows).astype(np.int64) * len(corpus.items) + corpus.log.item[rows]


def repeat_share(corpus: Corpus) -> float:
    """The share of the likes whose item was in the user's history before their basket."""
    entries = corpus.histories.log_rows
    _, firsts, pair = np.unique(_pairs(corpus, entries), return_index=True, return_inverse=True)
    again = (corpus.baskets[entries] != corpus.baskets[entries[firsts]][pair])[corpus.log.clicked[entries]]
    return float(again.mean()) if len(again) else 0.0


def in_time_order(corpus: Corpus, rows: Ints) -> Ints:
    """Those of the rows that enter a history."""
    rows = rows[~corpus.log.types.are(IMPRESSION)[rows]]
    return np.asarray(rows[corpus.log.time[rows].argsort(kind="stable")])


def _first_showings(corpus: Corpus, rows: Ints) -> Ints:
    """Enough of each item's impressions to tell whether it is untried."""
    log = corpus.log
    rows = rows[log.types.are(IMPRESSION)[rows]]
    rows = rows[np.unique(_pairs(corpus, rows), return_index=True)[1]]
    rows = rows[log.item[rows].argsort(kind="stable")]
    rows = rows[np.arange(len(rows)) - log.item[rows].searchsorted(log.item[rows]) < 2 * FEW_CHANCES]
    return np.asarray(rows[log.time[rows].argsort(kind="stable")])


def _events(corpus: Corpus, keys: Ints, rows: Ints) -> Records:
    log, events = corpus.log, np.empty(len(rows), EVENT)
    events["user"], events["time"], events["item"] = keys[log.user[rows]], log.time[rows], log.item[rows]
    events["user"] += log.of_crowd[rows] * (1 + rows)
    # A like on one of our own lists partly tells what was shown.
    worths = log.place_weights(rows) * np.where(log.shown[rows], log.response_reliability(), 1)
    events["liking"] = log.liking[rows] * np.where(log.liking[rows] > 0, worths, 1)
    events["is_rating"] = ~np.isnan(log.rating[rows])
    return events


def recent(corpus: Corpus, rows: Ints) -> Recent:
    """The live state's start, after these log rows."""
    ids, pasts = (
        corpus.users["user_id"][: corpus.trained_users].to_pylist(),
        blank_pasts(len(corpus.items) + 1),
    )
    keys = np.array([user_key(digest(user_id)) for user_id in ids], np.int64)
    if "added_at" in corpus.items.column_names:
        pasts["added"][:-1] = corpus.items["added_at"].fill_null(NEVER)
    taken, shown = in_time_order(corpus, rows), _first_showings(corpus, rows)
    return cut(_events(corpus, keys, taken), _events(corpus, keys, shown), pasts)
