"""The users and items of a corpus, as a bundle stores them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from reelrank.bundle.tables import ItemRecord, UserRecord
from reelrank.features.history import History
from reelrank.features.schema import Feature, Values
from reelrank_training.encoding.corpus import Corpus

CHUNK = 4096


def feature_values(table: pa.Table, features: list[Feature]) -> list[Values]:
    """Each row's canonical values by bare name, without the missing ones."""
    rows: list[Values] = [{} for _ in range(len(table))]
    for feature in features:
        for values, value in zip(rows, table[feature.key].to_pylist(), strict=True):
            # Arrow keeps every number as a float, and a year should read 1995.
            if value is not None:
                values[feature.name] = (
                    int(value)
                    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53
                    else value
                )
    return rows


def item_records(corpus: Corpus) -> list[ItemRecord]:
    ids, titles = corpus.items["item_id"].to_pylist(), corpus.items["title"].to_pylist()
    features = feature_values(corpus.items, corpus.schema.on("item"))
    return list(map(ItemRecord, ids, titles, features, corpus.likes(np.arange(len(corpus.log))).tolist()))


def user_records(corpus: Corpus) -> Iterator[tuple[str, UserRecord]]:
    """A chunk at a time, since Python's objects for all histories would outweigh the rest of the job."""
    histories, log = corpus.histories, corpus.log
    item_ids = np.array(corpus.items["item_id"].to_pylist(), object)
    bounds = np.pad(histories.bounds, (0, len(corpus.users) - corpus.trained_users), mode="edge")
    for start in range(0, len(corpus.users), CHUNK):
        users, edges = corpus.users.slice(start, CHUNK), bounds[start : start + CHUNK + 1]
        rows = histories.log_rows[edges[0] : edges[-1]]
        times, items = log.time[rows].tolist(), item_ids[log.item[rows]].tolist()
        ratings = np.where(np.isnan(log.rating[rows]), np.array(None), log.rating[rows]).tolist()
        features = feature_values(users, corpus.schema.on("user"))
        spans = pairwise((edges - edges[0]).tolist())
        for index, (user_id, values, (a, b)) in enumerate(
            zip(users["user_id"].to_pylist(), features, spans, strict=True), start
        ):
            history = History(times[a:b], items[a:b], ratings[a:b])
            if log.shuffled_ties:
                history = History.of(history.entries())
            yield user_id, UserRecord(index if index < corpus.trained_users else -1, values, history)
