"""Make a log's ids mean one person or one product each."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank.features.kinds.list import ELEMENT_MARK
from reelrank_training.data.dataset import Reading
from reelrank_training.data.roles import PERSON_ID, LogRoles, share_found, single_share
from reelrank_training.data.sources import Role, find_name, named, setting
from reelrank_training.data.table import (
    SAMPLE_ROWS,
    WARNED_SHARE,
    Column,
    TextTable,
    commonest,
    counted,
    plain_ids,
    sample,
)
from reelrank_training.data.values import read_numbers

LONGEST_ID = 256
NOBODY = r"(?i)[(<\[]?(\\N|null|none|nan|n/a|undefined|unknown|not set|guest|anonymous|-1?|0[0-]{7,})[)>\]]?"
LEAST_ROWS, LEAST_IDS = 10, {"user_id": 10, "item_id": 20}
# An id with this share of the rows, and several times the next one's, is no person or product.
PLACEHOLDER_SHARE, PLACEHOLDER_LEAD = 0.3, 3


def _exact_up_to(kind: pa.DataType) -> float:
    return 2.0 ** (int(np.finfo(kind.to_pandas_dtype()).nmant) + 1) if pa.types.is_floating(kind) else np.inf


def _rounded(column: Column) -> pa.ChunkedArray:
    """The ids that passed through a float too narrow for them."""
    if pa.types.is_floating(column.values.type):
        return pc.greater(pc.abs(column.values), _exact_up_to(column.values.type))
    # Spreadsheets write `1.23457E+11`. The plain search is several times faster.
    rounded = pc.or_(pc.match_substring(column.cells, "+"), pc.ends_with(column.cells, ".0"))
    if pc.any(rounded).as_py():
        rounded = pc.match_substring_regex(column.cells, r"^(\d[.,]\d+[eE]\+\d\d|\d{17,}\.0)$")
    # Parts whose types differ were joined as text.
    parts = column.table.part_schemas.values()
    limits = np.array([_exact_up_to(one.field(find_name([column.name], one.names)).type) for one in parts])
    if np.isfinite(limits).any():
        too_large = pc.greater(pc.abs(read_numbers(column.cells, ".")), limits[column.table.part_numbers])
        rounded = pc.or_kleene(rounded, too_large)
    return rounded


def with_text_ids(table: TextTable, name: str, reading: Reading) -> TextTable:
    """Refuse what no request could name, and ids that were rounded before they reached the file."""
    for file in (file for file, one in table.part_schemas.items() if not find_name([name], one.names)):
        raise DataError(
            f"{file}: has no column {name!r}, so it is no part of the same table; pass a glob of the parts"
        )
    column = table.column(name)
    cells = column.cells
    if pa.types.is_integer(column.values.type):
        return table.with_column(name, cells)
    if count := pc.sum(rounded := _rounded(column)).as_py():
        reading.doubt(
            f"{column}, {column.first(rounded)} was saved as a floating-point number, so precision was lost "
            f"and different ids may have merged ({counted(count, 'such row')}); "
            "export the ids as text or integers",
            share=count / len(cells),
        )
    if pc.all(pc.ends_with(cells, ".0")).as_py():
        reading.notes.append(f"{column}: whole numbers end in .0, which was removed")
        cells = plain_ids(cells)
    too_long = pc.greater(pc.utf8_length(cells), LONGEST_ID)
    column.refuse(too_long, f"is longer than the {LONGEST_ID} characters that an id may have")
    column.refuse(pc.starts_with(cells, ELEMENT_MARK), "is a list, not one id")
    return table.with_column(name, cells)


def _placeholders(column: Column, role: Role, roles: LogRoles, has_clicks: bool) -> list[str]:
    """Values that stand for no id. A later file goes by the first fit's, since it may be tiny."""
    schema, cells = roles.reading.schema, sample(column.cells)
    if roles.reading.config.missing_in(column.name) is not None:
        return []
    counts = {entry["values"]: entry["counts"] for entry in commonest(cells)[:100].to_pylist()}
    least = max(LEAST_ROWS, WARNED_SHARE * len(cells))
    found = [value for value, count in counts.items() if count >= least and re.fullmatch(NOBODY, value)]
    if schema:
        found += filter(None, schema.columns.get(f"{role}.missing", "").split("\n"))
    # One advert may well get a third of the impressions.
    elif len(counts) >= LEAST_IDS[role] and not (has_clicks and role == "item_id"):
        (top, count), (_, runner_up), *_ = counts.items()
        # WooCommerce gives every guest the number 0.
        share = PLACEHOLDER_SHARE / 10 if top == "0" and role == "user_id" else PLACEHOLDER_SHARE
        if count >= max(least, share * len(cells), PLACEHOLDER_LEAD * runner_up):
            found.append(top)
    # What the catalogue lists is a product, however well it sells.
    if listed := found and role == "item_id" and roles.sides.get(role):
        keys = [listed.column(name).cells for name in listed.names if share_found(cells, listed, name) > 0.5]
        found = [value for value in found if not any(pc.index(key, value).as_py() >= 0 for key in keys)]
    return list(dict.fromkeys(found))


def _visitors_users(users: pa.ChunkedArray, visitors: pa.ChunkedArray) -> pa.ChunkedArray:
    """A visitor who signs in as one user only is that user throughout. Any other is a user of their own."""
    pairs = pa.table({"visitor": visitors, "user": users}).drop_null()
    known = pairs.group_by("visitor").aggregate([("user", "min"), ("user", "count_distinct")])
    known = known.filter(pc.field("user_count_distinct") == 1)
    clashes = pc.is_in(visitors, pc.unique(users).drop_null())
    own = pc.if_else(clashes, pc.binary_join_element_wise("visitor", visitors, ":"), visitors)
    return pc.coalesce(known["user_min"].take(pc.index_in(visitors, known["visitor"].combine_chunks())), own)


def _filled_users(table: TextTable, roles: LogRoles, users: pa.ChunkedArray) -> pa.ChunkedArray:
    is_open = users.null_count and not roles.reading.schema
    for name in (name for name in roles.candidates("visitor_id") if is_open and named(PERSON_ID, [name])):
        unsigned = table.cells[name].filter(pc.is_null(users))
        # A till or a tenant has many users.
        is_shared = single_share(table.column(name).cells[:SAMPLE_ROWS], users[:SAMPLE_ROWS], 1) < 0.7
        if 2 * unsigned.null_count < len(unsigned) and not is_shared:
            roles.take("visitor_id", name, f"it fills in for {counted(len(unsigned), 'missing user')}")
    if "visitor_id" not in roles.names:
        return users
    visitors = plain_ids(table.column(roles.names["visitor_id"]).cells)
    visitors = pc.if_else(pc.less(pc.utf8_length(visitors), LONGEST_ID - len("visitor:")), visitors, None)
    return pc.coalesce(users, _visitors_users(users, visitors))


def with_real_ids(table: TextTable, roles: LogRoles, role: Role, has_clicks: bool) -> TextTable:
    table = with_text_ids(table, name := roles.names[role], roles.reading)
    column = table.column(name)
    ids, placeholders = column.cells, _placeholders(column, role, roles, has_clicks)
    is_nobody = pc.is_in(ids, pa.array(placeholders, pa.string()))
    if placeholders:
        roles.decided[f"{role}.missing"] = "\n".join(placeholders)
        outcome = "its rows are skipped" if role == "item_id" else "its rows are many people's"
        roles.reading.notes.append(
            f"warning: {column}: {placeholders[0]!r} seems to stand for an empty cell, so {outcome} "
            f"({counted(pc.sum(is_nobody).as_py(), 'row')}). To drop them as empty, add this to the config, "
            f"or give [] if it is a real id:{setting('data.missing', name, placeholders)}"
        )
    if role == "item_id":
        return table.skip(is_nobody, "with no real item", [], is_data=False)
    # Beside click labels such rows stay together: training learns context and items from them, and no taste.
    known = pc.if_else(is_nobody, None, ids) if placeholders and not has_clicks else ids
    users = _filled_users(table, roles, known)
    if placeholders and "order_id" in roles.names:
        orders = pc.utf8_slice_codeunits(table.column(roles.names["order_id"]).cells, 0, LONGEST_ID // 2)
        users = pc.coalesce(users, pc.binary_join_element_wise(ids, orders, ":"))
    return table.with_column(name, pc.coalesce(users, ids) if placeholders else users)
