"""Bring a data set's users and items up to date with what the service was told."""

import pyarrow as pa
import pyarrow.compute as pc

from reelrank.features.schema import Schema
from reelrank_training.retrain.entries import stored_features


def _absent(ids: pa.ChunkedArray, known: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.invert(pc.is_in(ids, value_set=known.combine_chunks()))


def _latest(entries: pa.Table, key: str) -> pa.Table:
    newest_first = entries.sort_by([("received_at", "descending")])
    ids = newest_first[key].combine_chunks()
    return newest_first.take(pc.index_in(pc.unique(ids), value_set=ids))


def _updated(table: pa.Table, changes: pa.Table, logged: pa.ChunkedArray) -> pa.Table:
    """A change replaces the whole row, as it does when serving. Every logged id gets a row."""
    key = table.column_names[0]
    table = pa.concat_tables(
        [table.filter(_absent(table[key], changes[key])), changes], promote_options="default"
    )
    strangers = pa.table({key: pc.unique(logged.filter(_absent(logged, table[key])))})
    return pa.concat_tables([table, strangers], promote_options="default").sort_by(key)


def updated_users(users: pa.Table, profiles: pa.Table, logged: pa.ChunkedArray, schema: Schema) -> pa.Table:
    latest = _latest(profiles, "user_id")
    changes = {"user_id": latest["user_id"], **stored_features(latest["features"], schema, "user")}
    return _updated(users, pa.table(changes), logged)


def updated_items(items: pa.Table, states: pa.Table, logged: pa.ChunkedArray, schema: Schema) -> pa.Table:
    # A state without a title only withdraws.
    latest = _latest(states.filter(pc.is_valid(states["title"])), "item_id")
    changes = {name: latest[name] for name in ("item_id", "title")}
    items = _updated(items, pa.table(changes | stored_features(latest["features"], schema, "item")), logged)
    return items.set_column(1, "title", pc.coalesce(items["title"], items["item_id"]))


def withdrawn_items(states: pa.Table) -> list[str]:
    latest = _latest(states, "item_id")
    return sorted(latest["item_id"].filter(latest["withdrawn"]).to_pylist())
