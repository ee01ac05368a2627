"""Lay the archive's patches over the items and users, as serving does."""

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.features.changes import Patch
from reelrank.features.schema import Schema, Side
from reelrank_training.retrain.entries import stored_features


def item_patches(latest_states: pa.Table) -> dict[str, Patch]:
    patched = latest_states.filter(pc.is_valid(latest_states["patch"]))
    patches = map(msgspec.json.decode, patched["patch"].to_pylist())
    return dict(zip(patched["item_id"].to_pylist(), patches, strict=True))


def user_patches(profiles: pa.Table) -> dict[str, Patch]:
    """Those since each user's last PUT."""
    own = profiles.filter(
        pc.is_in(profiles["user_id"], profiles["user_id"].filter(pc.is_valid(profiles["patched"])))
    )
    own = own.sort_by("received_at")
    patches: dict[str, Patch] = {}
    for user_id, name, features in zip(
        *(own[key].to_pylist() for key in ("user_id", "patched", "features")), strict=True
    ):
        if name is None:
            patches.pop(user_id, None)
        else:
            patches.setdefault(user_id, {})[name] = msgspec.json.decode(features).get(name)
    return patches


def with_patches(table: pa.Table, patches: dict[str, Patch], schema: Schema, side: Side) -> pa.Table:
    """Its first column holds the ids, in order. An id that it lacks gets a row."""
    if not patches:
        return table
    key, ids = table.column_names[0], pa.array(list(patches), pa.string())
    added = ids.filter(pc.invert(pc.is_in(ids, table[key].combine_chunks())))
    rows = pa.table({key: added, "title": added} if side == "item" else {key: added})
    table = pa.concat_tables([table, rows], promote_options="default").sort_by(key)

    texts = pa.chunked_array([list(map(msgspec.json.encode, patches.values()))], pa.string())
    columns = stored_features(texts, schema, side)
    names = {feature.key: feature.name.casefold() for feature in schema.on(side)}
    if side == "item":
        columns["title"] = pa.chunked_array([[one.get("title") for one in patches.values()]], pa.string())
        names["title"] = "title"
    named = [set(map(str.casefold, patch)) for patch in patches.values()]
    places = pc.index_in(table[key], ids)
    for column, values in columns.items():
        is_named = pa.array([names[column] in own for own in named]).take(places).fill_null(False)
        merged = pc.if_else(is_named, values.take(places), table[column])
        table = table.set_column(table.column_names.index(column), column, merged)
    return table


def with_file_attributes(items: pa.Table, listed: pa.Table, schema: Schema) -> pa.Table:
    """A PUT replaces an item's features, and leaves its attributes."""
    places = pc.index_in(items["item_id"], listed["item_id"].combine_chunks())
    for attribute in schema.attributes:
        at = items.column_names.index(attribute.key)
        items = items.set_column(at, attribute.key, listed[attribute.key].take(places))
    return items
