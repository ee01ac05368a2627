"""Choose the rows that a candidate is judged on."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.data.feedback import labelled_rows
from reelrank_training.retrain.fingerprint import row_hashes
from reelrank_training.retrain.training_data import TrainingData

# Of the new rows: the latest so many are held out, and as large a share of the others.
SHARE = 0.25
# Fewer rows are no evidence.
MIN_ROWS = 30
# These bound the gate's time.
MAX_REPLAYED, MAX_PREDICTED, MAX_OLDER = 100_000, 20_000, 3000
# One user has at most this share of the new rows that are judged, or this many.
USERS_SHARE, USERS_ROWS = 0.01, 10


class Holdout(NamedTuple):
    """Each has a flag for every row of the data."""

    # What the trial fit must not see.
    held: Flags
    # The end of the new rows, which is replayed.
    latest: Flags
    # The held rows that count in the figures. None do, if they would be too few.
    judged: Flags


def times_of(rows: pa.Table) -> Floats:
    """NaN where a row has none."""
    return np.asarray(rows["timestamp"]) if "timestamp" in rows.column_names else np.full(len(rows), np.nan)


def user_numbers(rows: pa.Table) -> Ints:
    return np.asarray(rows["user_id"].combine_chunks().dictionary_encode().indices)


def _draws(rows: pa.Table, *columns: str, salt: int = 0) -> Floats:
    """From 0 to 1, and the same in every run."""
    return row_hashes(rows.select(columns).append_column("salt", pa.repeat(salt, len(rows)))) / 2.0**64


def _places_within_users(rows: pa.Table) -> Ints:
    """From 0, in a random order."""
    users, places = user_numbers(rows), np.zeros(len(rows), int)
    order = np.lexsort((_draws(rows, "user_id", "item_id"), users))
    places[order] = np.arange(len(rows)) - np.searchsorted(users[order], users[order])
    return places


def _within_cap(rows: pa.Table, labelled: Flags, chosen: Flags) -> Flags:
    """The chosen rows without the excess of any user, who could otherwise decide the verdict alone."""
    kept = np.zeros_like(chosen)
    # Apart, so that a user's impressions do not crowd out their ratings.
    for part in filter(np.any, (chosen & labelled, chosen & ~labelled)):
        own = rows.select(["user_id", "item_id"]).filter(part)
        # By the rows that there would be without the heaviest users, or a flood would raise its own cap.
        usual = np.minimum(np.bincount(user_numbers(own)), max(USERS_ROWS, USERS_SHARE * len(own))).sum()
        kept[part] = _places_within_users(own) < max(USERS_ROWS, int(USERS_SHARE * usual))
    return kept


def hold_out(rows: pa.Table, labelled: Flags, new: Flags, salt: int) -> Holdout:
    """Besides the latest rows, some are drawn from the whole period, since a flood may lie anywhere in it.

    They are drawn by user and item, since a click gives away the rating that follows it.
    """
    if new.sum() < MIN_ROWS:
        return Holdout(*np.zeros((3, len(new)), bool))
    draws = np.ones(len(new))
    draws[new] = _draws(rows.select(["user_id", "item_id"]).filter(new), "user_id", "item_id", salt=salt)
    by_time = np.flatnonzero(new)[np.lexsort((draws[new], np.nan_to_num(times_of(rows)[new])))]
    # A user's excess does not count towards the share, or one late flood would fill it.
    ordinary = np.flatnonzero(_within_cap(rows, labelled, new)[by_time])
    start = max(ordinary[int((1 - SHARE) * len(ordinary))], len(by_time) - MAX_REPLAYED)
    latest = np.zeros_like(new)
    latest[by_time[start:]] = True
    sampled = new & (draws < MAX_PREDICTED / new.sum())
    held = latest | (sampled & (draws < SHARE))
    judged = _within_cap(rows, labelled, held & sampled)
    return Holdout(held, latest, judged & (judged.sum() >= MIN_ROWS))


def older_sample(data: TrainingData, new: Flags) -> Flags:
    """Rows that both versions have trained on, from as many users as possible, the same from run to run."""
    rows = data.dataset.interactions
    kept = ~new & labelled_rows(rows, data.dataset.schema)
    # Answers to what was shown are a last resort.
    if (kept & ~data.prompted).sum() >= MIN_ROWS:
        kept &= ~data.prompted
    if kept.sum() < MIN_ROWS:
        return np.zeros_like(new)
    users = pa.table({"user_id": pc.unique(rows["user_id"].filter(kept))})
    chosen = users["user_id"].take(np.argsort(_draws(users, "user_id"))[:MAX_OLDER]).combine_chunks()
    kept &= np.asarray(pc.is_in(rows["user_id"], value_set=chosen))
    places = _places_within_users(rows.select(["user_id", "item_id"]).filter(kept))
    kept[np.flatnonzero(kept)[np.argsort(places, kind="stable")[MAX_OLDER:]]] = False
    return kept
