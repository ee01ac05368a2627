"""Read the item and user tables, and give every id of the log a row in them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from reelrank.errors import DataError
from reelrank.features.schema import Feature
from reelrank_training.data.dataset import Reading
from reelrank_training.data.features import expected, feature_columns, missing_features
from reelrank_training.data.identity import with_text_ids
from reelrank_training.data.roles import find_key, missing_column
from reelrank_training.data.sources import (
    ATTRIBUTE,
    GROUP_ID,
    USUAL_NAMES,
    Role,
    find_name,
    name_words,
    squashed,
    word_set,
)
from reelrank_training.data.table import Column, TextTable, counted, plain_ids
from reelrank_training.data.times import unix_seconds

ProfileSide = Literal["user", "item"]
ID_ROLE: dict[ProfileSide, Role] = {"user": "user_id", "item": "item_id"}
# On average. Larger groups are categories, and a list may well hold several items of one.
MOST_VARIANTS = 30
PROPERTY_WORDS = word_set("property attribute key field feature spec")
MOST_PROPERTIES = 50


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


def _pivoted(table: TextTable, key: str, reading: Reading) -> TextTable:
    """A table with a row for each id and property gets a column for each property."""
    for names, values in pairwise(name for name in table.names if name != key):
        is_named = name_words(values)[-1] in ("value", "val") or PROPERTY_WORDS.intersection(
            name_words(names)
        )
        if not is_named or table.cells[values].type not in (pa.string(), pa.int64(), pa.float64()):
            continue
        properties = table.column(names).cells
        pairs = pa.table({"id": table.cells[key], "name": properties}).drop_null().group_by(["id", "name"])
        if len(pairs.aggregate([])) < 1.2 * len(pc.unique(table.cells[key])):
            continue
        commonest = pc.value_counts(properties.drop_null()).sort("descending", by="counts").field("values")
        earlier = [one.name for one in expected(reading.schema, "item")] if reading.schema else []
        kept = sorted({*commonest[:MOST_PROPERTIES].to_pylist(), *earlier} & {*commonest.to_pylist()} - {key})
        reading.notes.append(
            f"{table.file}: has a row for each {key!r} and {names!r}; of its {len(commonest):,} properties, "
            f"the commonest {len(kept)} became columns"
        )
        cells, time = table.column(values).cells, find_name(USUAL_NAMES["timestamp"], table.names)
        for name in kept:
            table = table.with_column(name, pc.if_else(pc.equal(properties, name), cells, None))
        if time and time not in kept and not table.cells[time].null_count:
            table = table.take(np.argsort(unix_seconds(table.column(time), None, reading), kind="stable"))
        spent = {names, values, time, find_name(["meta_id"], table.names)} - {None, *kept}
        return _merge_repeats(replace(table, cells=table.cells.drop_columns(list(spent))), key, [])
    return table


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
    for name in filter(None, (find_name([wanted], free) for wanted in USUAL_NAMES[GROUP_ID])):
        cells = table.column(name).cells.take(
            pc.index_in(pc.unique(table.cells[key]).drop_null(), table.cells[key])
        )
        filled, groups = pc.count(cells).as_py(), pc.count_distinct(cells).as_py()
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
    if group := _group_name(table, key, reading) if side == "item" else None:
        table = table.spread(group, [name for name in table.names if name != key])
    table = _merge_repeats(_pivoted(table.skip_without([key], notes), key, reading), key, notes)
    _check_match(table.column(key), logged, side, schema is None, notes)
    reading.record(side, table.column(key), role, reason)

    columns: dict[str, pa.ChunkedArray] = {role: table.cells[key]}
    title = _title_name(table, key, reading, "title" in logged_roles) if side == "item" else None
    if title:
        columns["title"] = table.column(title).cells
        reading.record(side, table.column(title), "title", "its name")
    display_only = None if find_name(config.item, [title or ""]) else title
    names = [name for name in table.names if name not in (key, display_only, group)]
    if group:
        reading.record(side, table.column(group), GROUP_ID, "it names each variant's product")
        table = table.with_column(GROUP_ID, plain_ids(table.column(group).cells))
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
