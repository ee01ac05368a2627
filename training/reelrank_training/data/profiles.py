"""Read the item and user tables, and give every id of the log a row in them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank.features.schema import Feature, Schema
from reelrank_training.data.features import feature_columns, missing_features
from reelrank_training.data.files import File, plain_name
from reelrank_training.data.movielens import as_movies
from reelrank_training.data.reader import check_ids, read_table, required_name
from reelrank_training.data.sources import USUAL_NAMES, DataConfig, Role, find_name, role_names
from reelrank_training.data.table import Column, TextTable, counted

ProfileSide = Literal["user", "item"]
ID_ROLE: dict[ProfileSide, Role] = {"user": "user_id", "item": "item_id"}


class Profiles(NamedTuple):
    features: tuple[Feature, ...]
    table: pa.Table


def _keep_last(table: TextTable, id_name: str, notes: list[str]) -> TextTable:
    ids = table.cells[id_name].combine_chunks()
    last_from_end = pc.index_in(ids, ids[::-1]).to_numpy()
    superseded = pa.chunked_array([last_from_end != np.arange(len(ids))[::-1]])
    return table.skip(superseded, f"whose {id_name!r} comes again in a later row", notes)


def _skip_totals(table: TextTable, id_name: str, logged: pa.Array, notes: list[str]) -> TextTable:
    ids = table.cells[id_name]
    totals = pc.match_substring_regex(ids, "^(grand )?totals?:?$", ignore_case=True)
    return table.skip(pc.and_not(totals, pc.is_in(ids, logged)), "of totals", notes)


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


def _title_name(table: TextTable, id_name: str, config: DataConfig) -> str | None:
    if config.columns.get("title"):
        return required_name(table, "title", role_names("title", config.columns))
    # A title stays one when the model also reads its words.
    taken = [name for name, kind in config.item.items() if kind != "text"]
    free = [name for name in table.names if name != id_name and not find_name([name], taken)]
    return None if "title" in config.columns else find_name([*USUAL_NAMES["title"], "name"], free)


def _complete(table: pa.Table, logged: pa.Array) -> pa.Table:
    key = table.column_names[0]
    absent = pa.table({key: logged.filter(pc.invert(pc.is_in(logged, table[key])))})
    return pa.concat_tables([table, absent], promote_options="default").sort_by(key)


def _without_file(side: ProfileSide, logged: pa.Array, features: Sequence[Feature]) -> Profiles:
    columns = {feature.key: nulls for feature, nulls in missing_features(features, len(logged)).items()}
    return Profiles(tuple(features), pa.table({ID_ROLE[side]: logged.sort(), **columns}))


def read_profiles(
    file: File | None,
    side: ProfileSide,
    logged_ids: pa.ChunkedArray,
    config: DataConfig,
    schema: Schema | None,
    notes: list[str],
) -> Profiles:
    logged = pc.unique(logged_ids)
    if file is None:
        if config.kinds(side) and schema is None:
            raise DataError(f"[data.{side}] sets feature kinds, but there is no --{side}s file")
        return _without_file(side, logged, schema.on(side) if schema else [])

    role = ID_ROLE[side]
    usual = USUAL_NAMES[role]
    # Beside a column `id`, one named `product` or `username` is a name rather than the key.
    id_names = [*role_names(role, config.columns)[:1], *(n for n in usual if n.endswith("_id")), "id", *usual]
    table = read_table(file, {role: id_names}, config, notes)
    if plain_name(file).name == "movies.csv":
        table = as_movies(table)
    id_name = required_name(table, role, id_names)
    table = _skip_totals(table, id_name, logged, notes)
    table = _keep_last(table.skip_without([id_name], notes), id_name, notes)
    check_ids(table.column(id_name))
    _check_match(table.column(id_name), logged, side, schema is None, notes)

    title = _title_name(table, id_name, config) if side == "item" else None
    display_only = None if find_name(config.item, [title or ""]) else title
    others = [name for name in table.names if name not in (id_name, display_only)]
    features = feature_columns(table, others, side, config, schema, notes)
    columns = {role: table.cells[id_name], **({"title": table.column(title).cells} if title else {})}
    profiles = pa.table({**columns, **{feature.key: values for feature, values in features.items()}})
    return Profiles(tuple(features), _complete(profiles, logged))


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
