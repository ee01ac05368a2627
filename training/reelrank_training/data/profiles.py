"""Read the item and user tables, and give every id of the log a row in them."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank.features.schema import Feature
from reelrank_training.data.dataset import Reading
from reelrank_training.data.features import expected, feature_columns, missing_features
from reelrank_training.data.identity import with_text_ids
from reelrank_training.data.reshaping import one_row_an_id
from reelrank_training.data.roles import missing_column, require_header, share_found
from reelrank_training.data.sources import (
    ATTRIBUTE,
    GROUP_ID,
    USUAL_NAMES,
    Role,
    find_name,
    name_words,
    named,
)
from reelrank_training.data.table import Column, TextTable, counted, plain_ids

ProfileSide = Literal["user", "item"]
ID_ROLE: dict[ProfileSide, Role] = {"user": "user_id", "item": "item_id"}
# On average. Larger groups are categories, and a list may well hold several items of one.
MOST_VARIANTS = 30


class Profiles(NamedTuple):
    """`key` is the name of the file's id column."""

    features: tuple[Feature, ...]
    table: pa.Table
    attributes: tuple[Feature, ...] = ()
    key: str = ""
    group: str = ""


def _find_key(
    table: TextTable, role: Role, ids: pa.ChunkedArray, reading: Reading, logged_name: str
) -> tuple[str, str]:
    """A side table's id column."""
    usual = USUAL_NAMES[role]
    earlier = reading.schema.columns.get(f"{role}.key", "") if reading.schema else ""
    own = reading.config.columns.get(role) or ("" if find_name([logged_name], usual) else logged_name)
    # Beside a column `id`, one named `product` or `username` is a name rather than the key.
    names = [earlier, own, *(name for name in usual if name.endswith("_id")), "id", logged_name, *usual]
    if name := find_name(names, table.names):
        is_settled = reading.schema or find_name([reading.config.columns.get(role, "")], [name])
        if not is_settled and share_found(ids, table, name) <= 0.5:
            # A shop's export has both an `ID` and a `SKU`.
            others = filter(None, (find_name([wanted], table.names) for wanted in names))
            if other := next((one for one in others if share_found(ids, table, one) > 0.9), None):
                return other, "it holds the log's ids"
        return name, "its name"
    require_header(table, role, "items" if role == "item_id" else "users")
    matching = [name for name in table.names if share_found(ids, table, name) > 0.5]
    # A rank may run over the same numbers.
    matching = [name for name in matching if name_words(name)[-1] == "id"] or matching
    if len(matching) != 1:
        raise missing_column(table, role, own or logged_name)
    return matching[0], "it holds the log's ids"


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
    least = 0.9 * len(table.cells)
    own = [one for one in named("(.*_)?name", others) if len(pc.unique(table.column(one).cells)) > least > 10]
    wanted_names = [*USUAL_NAMES["title"], "name", *named(r"(.*_)?title|prod_?name", others), *own]
    return None if "title" in config.columns else find_name(wanted_names, free)


def _group_name(table: TextTable, key: str, reading: Reading) -> str | None:
    if reading.schema:
        return find_name([reading.schema.columns.get(GROUP_ID, "")], table.names)
    if (wanted := reading.config.columns.get(GROUP_ID)) is not None:
        if wanted and not find_name([wanted], table.names):
            raise missing_column(table, GROUP_ID, wanted)
        return find_name([wanted], table.names)
    free = [name for name in table.names if name != key and not find_name([name], list(reading.config.item))]
    ids = table.cells[key]
    for name in filter(None, (find_name([wanted], free) for wanted in USUAL_NAMES[GROUP_ID])):
        cells = table.column(name).cells.take(pc.index_in(pc.unique(ids).drop_null(), ids))
        filled, groups = pc.count(cells).as_py(), pc.count_distinct(cells).as_py()
        if (groups < filled or find_name([GROUP_ID], [name])) and filled <= MOST_VARIANTS * groups:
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

    key, reason = _find_key(table, role, logged_ids, reading, logged_roles[role])
    table = _skip_totals(with_text_ids(table, key, reading), key, logged, notes)
    if group := _group_name(table, key, reading) if side == "item" else None:
        table = table.spread(group, [name for name in table.names if name != key])
    table = one_row_an_id(table.skip_without([key], notes), key, reading)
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
