"""Read the item and user tables, and give every id of the log a row in them."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from reelrank.errors import DataError
from reelrank.features.schema import Feature
from reelrank_training.data.dataset import Reading
from reelrank_training.data.features import expected, feature_columns, missing_features
from reelrank_training.data.roles import find_key, missing_column, with_text_ids
from reelrank_training.data.sources import (
    ATTRIBUTE,
    GROUP_ID,
    USUAL_NAMES,
    Role,
    find_name,
    name_words,
    squashed,
)
from reelrank_training.data.table import Column, TextTable, counted

ProfileSide = Literal["user", "item"]
ID_ROLE: dict[ProfileSide, Role] = {"user": "user_id", "item": "item_id"}
GROUP_NAMES = (GROUP_ID, "item_group_id", "parent_id", "parent_sku", "parent_asin", "handle", "product_id")
# On average. Larger groups are categories, and a list may well hold several items of one.
MOST_VARIANTS = 30


class Profiles(NamedTuple):
    """`key` is the name of the file's id column."""

    features: tuple[Feature, ...]
    table: pa.Table
    attributes: tuple[Feature, ...] = ()
    key: str = ""
    group: str = ""


def _merge_repeats(table: TextTable, id_name: str, notes: list[str]) -> TextTable:
    """An id's last value of each column counts. A shop's export names a product in its first row only."""
    ids, rows = table.cells[id_name].combine_chunks(), np.arange(len(table.cells))
    codes = np.asarray(ids.dictionary_encode().indices)
    if codes.max() + 1 == len(codes):
        return table

    def last_rows(filled: pa.ChunkedArray) -> NDArray[np.int64]:
        last = np.full(codes.max() + 1, -1)
        np.maximum.at(last, codes, np.where(filled, rows, -1))
        return last.take(codes)

    for name in table.names:
        last = last_rows(pc.is_valid(table.cells[name]))
        table = table.with_column(name, table.cells[name].take(np.where(last < 0, rows, last)))
    superseded = pa.chunked_array([last_rows(pc.is_valid(ids)) != rows])
    reason = f"whose {id_name!r} comes again in a later row, keeping the values that the later row lacks"
    return table.skip(superseded, reason, notes, is_data=False)


def _skip_totals(table: TextTable, id_name: str, logged: pa.Array, notes: list[str]) -> TextTable:
    ids = table.cells[id_name]
    totals = pc.match_substring_regex(ids, "^(grand )?totals?:?$", ignore_case=True)
    return table.skip(pc.and_not(totals, pc.is_in(ids, logged)), "of totals", notes, is_data=False)


def _check_match(ids: Column, logged: pa.Array, side: ProfileSide, strict: bool, notes: list[str]) -> None:
    absent = logged.filter(pc.invert(pc.is_in(logged, ids.cells)))
    if not len(absent):
        return
    examples = f"the log has {absent[0].as_py()!r}, and this file has {ids.cells[0].as_py()!r}"
    if strict and len(absent) == len(logged):
        raise DataError(f"{ids}: none of the ids is in the log: {examples}. Ids must match as text")
    notes.append(
        f"{'warning: ' if 2 * len(absent) > len(logged) else ''}{ids}: lacks {len(absent):,} of the log's "
        f"{counted(len(logged), side)}, which get no features ({examples})"
    )


def _title_name(table: TextTable, id_name: str, reading: Reading, is_logged: bool) -> str | None:
    config = reading.config
    if wanted := config.columns.get("title"):
        if not (name := find_name([wanted], table.names)) and not is_logged:
            raise missing_column(table, "title", wanted)
        return name
    # A title stays one when the model also reads its words.
    taken = [name for name, kind in config.item.items() if kind != "text"]
    free = [name for name in table.names if name != id_name and not find_name([name], taken)]
    features = [feature.name for feature in reading.schema.on("item")] if reading.schema else []
    others = [name for name in free if name not in features]
    # As `Book-Title` or `track_name`. A `brand_name` repeats.
    named = [name for name in others if name_words(name)[-1] == "title" or squashed(name) == "prodname"] + [
        name
        for name in others
        if name_words(name)[-1] == "name"
        and len(pc.unique(table.column(name).cells)) > 0.9 * len(table.cells) > 10
    ]
    return None if "title" in config.columns else find_name([*USUAL_NAMES["title"], "name", *named], free)


def _group_name(table: TextTable, key: str, reading: Reading) -> str | None:
    if reading.schema:
        return find_name([reading.schema.columns.get(GROUP_ID, "")], table.names)
    if (wanted := reading.config.columns.get(GROUP_ID)) is not None:
        if wanted and not find_name([wanted], table.names):
            raise missing_column(table, GROUP_ID, wanted)
        return find_name([wanted], table.names)
    free = [name for name in table.names if name != key and not find_name([name], list(reading.config.item))]
    for name in filter(None, (find_name([wanted], free) for wanted in GROUP_NAMES)):
        filled, groups = (count(table.column(name).cells).as_py() for count in (pc.count, pc.count_distinct))
        if (groups < filled or squashed(name) == "groupid") and filled <= MOST_VARIANTS * groups:
            return name
    return None


def _complete(table: pa.Table, logged: pa.Array) -> pa.Table:
    key = table.column_names[0]
    absent = pa.table({key: logged.filter(pc.invert(pc.is_in(logged, table[key])))})
    return pa.concat_tables([table, absent], promote_options="default").sort_by(key)


def _without_file(side: ProfileSide, logged: pa.Array, features: Sequence[Feature]) -> Profiles:
    columns = {feature.key: nulls for feature, nulls in missing_features(features, len(logged)).items()}
    return Profiles(tuple(features), pa.table({ID_ROLE[side]: logged.sort(), **columns}))


def read_profiles(
    table: TextTable | None,
    side: ProfileSide,
    logged_ids: pa.ChunkedArray,
    logged_roles: Mapping[str, str],
    reading: Reading,
) -> Profiles:
    config, schema, notes = reading.config, reading.schema, reading.notes
    role, logged = ID_ROLE[side], pc.unique(logged_ids)
    if table is None:
        if config.kinds(side) and schema is None:
            raise DataError(f"[data.{side}] sets feature kinds, but there is no --{side}s file")
        return _without_file(side, logged, expected(schema, side) if schema else [])

    key, reason = find_key(table, role, logged_ids, reading, logged_roles[role])
    table = _skip_totals(with_text_ids(table, key, reading), key, logged, notes)
    table = _merge_repeats(table.skip_without([key], notes), key, notes)
    _check_match(table.column(key), logged, side, schema is None, notes)
    reading.record(side, table.column(key), role, reason)

    columns: dict[str, pa.ChunkedArray] = {role: table.cells[key]}
    title = _title_name(table, key, reading, "title" in logged_roles) if side == "item" else None
    if title:
        columns["title"] = table.column(title).cells
        reading.record(side, table.column(title), "title", "its name")
    display_only = None if find_name(config.item, [title or ""]) else title
    group = _group_name(table, key, reading) if side == "item" else None
    names = [name for name in table.names if name not in (key, display_only, group)]
    if group:
        table = with_text_ids(table, group, reading)
        reading.record(side, table.column(group), GROUP_ID, "it names each variant's product")
        table = table.with_column(GROUP_ID, table.cells[group])
    read = feature_columns(table, [*names, GROUP_ID] if group and schema else names, side, reading)
    if group:
        read[Feature(GROUP_ID, "item", "categorical")] = table.cells[GROUP_ID]
    profiles = pa.table({**columns, **{feature.key: values for feature, values in read.items()}})
    kept = [use.name for use in reading.uses if use.use == ATTRIBUTE and use.side == side]
    attributes = tuple(one for one in read if one.name in kept or (group and one.name == GROUP_ID))
    features = tuple(feature for feature in read if feature not in attributes)
    return Profiles(features, _complete(profiles, logged), attributes, key, group or "")


def with_titles(
    items: pa.Table, logged_ids: pa.ChunkedArray, logged_titles: pa.ChunkedArray | None
) -> pa.Table:
    """A title comes from the items file, else from the log, else it is the id."""
    choices = []
    if "title" in items.column_names:
        choices.append(items["title"])
        items = items.drop_columns("title")
    if logged_titles is not None:
        titled = pc.if_else(pc.is_valid(logged_titles), logged_ids, None)
        choices.append(logged_titles.take(pc.index_in(items["item_id"], titled)))
    return items.add_column(1, "title", pc.coalesce(*choices, items["item_id"]))
