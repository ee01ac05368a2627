"""The users and items of a corpus, as a bundle stores them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from reelrank.bundle.tables import ItemRecord, UserRecord
from reelrank.features.history import History
from reelrank.features.schema import Feature, Values
from reelrank_training.arrays import Ints
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.split import Split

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
    attributes = feature_values(corpus.items, list(corpus.schema.attributes))
    return list(map(ItemRecord, ids, titles, features, attributes))


def history_of(corpus: Corpus, item_ids: Sequence[str], rows: Ints) -> History:
    """These log rows, in the order given. `item_ids` are by catalogue position."""
    log = corpus.log
    by_type, ratings = np.array(log.types.actions(), object), log.rating[rows]
    actions = np.where(np.isnan(ratings), by_type[log.types.codes[rows]], ratings).tolist()
    return History(log.time[rows].tolist(), [item_ids[at] for at in log.item[rows].tolist()], actions)


def user_records(corpus: Corpus, split: Split) -> Iterator[tuple[str, UserRecord]]:
    """As the training rows know them. Where rows are held out, only their users are needed.

    A chunk at a time, since Python's objects for all histories would outweigh the rest of the job.
    """
    histories, log, total = corpus.histories, corpus.log, len(corpus.users)
    item_ids = corpus.items["item_id"].to_pylist()
    indices = np.where(np.bincount(log.user[split.train], minlength=total), np.arange(total), -1)
    starts, ends = (np.pad(at, (0, total - len(at))) for at in (histories.bounds[:-1], split.history_ends))
    needed = np.unique(log.user[split.validation]) if len(split.validation) else np.arange(total)
    for chunk in np.split(needed, range(CHUNK, len(needed), CHUNK)):
        users, lengths = corpus.users.take(chunk), ends[chunk] - starts[chunk]
        edges = np.append(0, lengths.cumsum())
        rows = histories.log_rows[np.arange(edges[-1]) + (starts[chunk] - edges[:-1]).repeat(lengths)]
        joined = history_of(corpus, item_ids, rows)
        features = feature_values(users, corpus.schema.on("user"))
        for user_id, index, values, (a, b) in zip(
            users["user_id"].to_pylist(),
            indices[chunk].tolist(),
            features,
            pairwise(edges.tolist()),
            strict=True,
        ):
            history = History(joined.times[a:b], joined.items[a:b], joined.ratings[a:b])
            if log.shuffled_ties:
                history = History.of(history.entries())
            yield user_id, UserRecord(index, values, history)
