"""The archive as Arrow tables, without a Python object per entry, and without erased users."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.archive.erasures import Erasures
from reelrank.archive.log import COLUMNS, archived_tables
from reelrank.archive.merges import with_owners
from reelrank.features.schema import Schema, Side
from reelrank.registry import Registry
from reelrank.store.records import digest
from reelrank_training.arrays import Floats
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.table import counted
from reelrank_training.data.values import ARROW_TYPES
from reelrank_training.encoding.columns import positions_in

_CHUNK = 65_536


class Entries(NamedTuple):
    """Each has the archive's columns, and may hold repeats."""

    events: pa.Table
    profiles: pa.Table
    items: pa.Table
    # Of visitors into users.
    merges: pa.Table


def read_entries(registry: Registry, erasures: Erasures, since: float) -> Entries:
    """Events from before `since` are left out, a file at a time. The other kinds hold at any age."""
    wanted = (pc.field("kind") != "event") | (pc.field("received_at") >= since)
    empty = pa.schema(COLUMNS.items()).empty_table()
    table = pa.concat_tables([empty, *(part.filter(wanted) for part in archived_tables(registry))])
    kinds = (table.filter(pc.field("kind") == kind) for kind in ("event", "profile", "merged_into"))
    events, profiles, merges = (_since_erasure(one, erasures) for one in kinds)
    return Entries(with_owners(events, merges), profiles, table.filter(pc.field("kind") == "item"), merges)


def _since_erasure(table: pa.Table, erasures: Erasures) -> pa.Table:
    return table.filter(np.asarray(table["received_at"]) > erased_at(table["user_id"], erasures))


def stored_features(texts: pa.ChunkedArray, schema: Schema, side: Side) -> dict[str, pa.ChunkedArray]:
    """A `Dataset`'s feature columns from a column of JSON objects, read as serving reads them."""
    features = schema.on(side)
    chunks: dict[str, list[pa.Array]] = {feature.key: [] for feature in features}
    for start in range(0, len(texts) if features else 0, _CHUNK):
        coded = texts.slice(start, _CHUNK).fill_null("{}").combine_chunks().dictionary_encode()
        distinct = [schema.salvage(side, msgspec.json.decode(text)) for text in coded.dictionary.to_pylist()]
        for feature in features:
            values = pa.array([one.get(feature.name) for one in distinct], ARROW_TYPES[feature.kind])
            chunks[feature.key].append(values.take(coded.indices))
    return {f.key: pa.chunked_array(chunks[f.key], ARROW_TYPES[f.kind]) for f in features}


def erased_at(user_ids: pa.ChunkedArray, erasures: Erasures) -> Floats:
    """Per id, the time of its latest erasure, or 0."""
    if not erasures:
        return np.zeros(len(user_ids))
    distinct = pc.unique(user_ids)
    times = np.array([erasures.get(digest(user_id), 0.0) for user_id in distinct.to_pylist()], float)
    return times[positions_in(user_ids, distinct)]


def without_erased(dataset: Dataset, erasures: Erasures) -> Dataset:
    """For a data set read from files, which say nothing about when a row arrived."""
    gone = erased_at(dataset.users["user_id"], erasures) > 0
    if not gone.any():
        return dataset
    ids, rows = dataset.users["user_id"].filter(gone).combine_chunks(), dataset.interactions
    kept = rows.filter(pc.invert(pc.is_in(rows["user_id"], value_set=ids)))
    note = f"left out {counted(len(ids), 'erased user')}, with {counted(len(rows) - len(kept), 'row')}"
    return replace(
        dataset, interactions=kept, users=dataset.users.filter(~gone), notes=(*dataset.notes, note)
    )
