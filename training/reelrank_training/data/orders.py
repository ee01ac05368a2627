"""Turn a shop's lines into one row for each thing that someone took."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.features.kinds.list import ELEMENT_MARK
from reelrank_training.data.feedback import DISLIKE_WORDS
from reelrank_training.data.roles import LogRoles
from reelrank_training.data.sources import IGNORE, find_name, name_words, setting, squashed
from reelrank_training.data.table import SAMPLE_ROWS, WARNED_SHARE, Column, TextTable, trimmed
from reelrank_training.data.values import read_numbers, without_unit

UNDONE = r"(cancell?ed|refunded|returned|failed|voided|void|declined|rejected|charged?back)"
# As `wc-cancelled` or `Payment failed`. `partially_refunded` and `not returned` leave a purchase.
UNDONE_STATUS = rf"(?i)^((wc|order|payment|fully)[-_ ])?{UNDONE}([-_ ](by|to)[-_ ].*)?$"
UNDONE_FLAG = rf"^(is|was|order|date)?({UNDONE}|cancel|cancellation|refund|return)(at|on|date|flag)?$"
NOT_SET = r"(?i)^(0|0\.0+|false|f|no|n|not .*|none|null|nan?|nat|n/a|\\n|-|0000-00-00.*)$"
MOST_STATUSES = 30
QUANTITY_WORDS = frozenset(["quantity", "qty", "units"])
BRACKETS = rf"""^[\[{{({ELEMENT_MARK}]|[\]}})]$|['"]"""


def _split(cells: pa.ChunkedArray, separator: str) -> pa.ListArray:
    return pc.split_pattern(pc.replace_substring_regex(cells, BRACKETS, ""), separator).combine_chunks()


def _item_separator(column: Column, listed: TextTable | None) -> str:
    """A list's ids come first in some cells and later in others. In `shirt|red` each part stays put."""
    cells = column.cells[:SAMPLE_ROWS].drop_null()
    for separator in (ELEMENT_MARK, "|", ",", ";", " ") if column.values.type == pa.string() else ():
        several = cells.filter(pc.match_substring(cells, separator))
        if len(several) <= WARNED_SHARE * len(cells):
            continue
        if listed and any(
            pc.any(pc.is_in(several, listed.column(one).cells)).as_py() for one in listed.names
        ):
            return ""
        lists = _split(cells, separator)
        first, later = (trimmed(pc.list_slice(lists, *ends).flatten()) for ends in ((0, 1), (1,)))
        # Words recur in titles as ids do in lists.
        are_ids = separator != " " or pc.all(pc.match_substring_regex(later, r"\d")).as_py()
        if separator == ELEMENT_MARK or (are_ids and (pc.mean(pc.is_in(later, first)).as_py() or 0) > 0.5):
            return separator
    return ""


def one_item_a_row(table: TextTable, roles: LogRoles) -> TextTable:
    reading, column = roles.reading, table.column(roles.found["item_id"].name)
    separator = reading.config.item_separator
    if not isinstance(separator, str):
        earlier = reading.schema and reading.schema.columns.get("item_id.separator", "")
        separator = (
            earlier if isinstance(earlier, str) else _item_separator(column, roles.sides.get("item_id"))
        )
    if not separator:
        return table
    roles.decided["item_id.separator"] = separator
    # These are about the whole cell.
    roles.found.pop("title", None)
    roles.found.pop("value", None)
    lists = _split(column.cells.fill_null(""), separator)
    reading.notes.append(
        f"{column}: its cells are lists of ids, and each id became a row; "
        'if a cell is one id, set item_separator = "" under [data]'
    )
    table = table.take(np.asarray(lists.value_parent_indices()))
    return table.with_column(column.name, pa.chunked_array([trimmed(lists.flatten())]))


def _undone(column: Column, roles: LogRoles) -> pa.ChunkedArray | None:
    """The rows that this column marks as cancelled, refunded or failed, if it marks any."""
    config, name = roles.reading.config, column.name
    if given := find_name([name], list(config.skip or ())):
        return pc.is_in(column.cells, pa.array((config.skip or {})[given], pa.string()))
    value = roles.found.get("value")
    if QUANTITY_WORDS.intersection(name_words(name)) or (value and value.name == name):
        distinct = pc.unique(column.cells)
        amounts = pc.coalesce(*(read_numbers(without_unit(distinct), mark) for mark in ".,"))
        # A gift costs 0, while 0 plays are no like.
        least = 1e-9 if re.search("play|listen|label|rating|click", squashed(name)) else 0
        return pc.is_in(column.cells, distinct.filter(pc.less(amounts, least)))
    if name not in roles.others:
        return None
    if re.match(UNDONE_FLAG, squashed(name)):
        return pc.invert(pc.match_substring_regex(column.cells, NOT_SET))
    is_status = column.values.type == pa.string() and len(pc.unique(column.cells[:1000])) <= MOST_STATUSES
    # A series may be cancelled too, and its viewers still liked it.
    if is_status and pc.any(undone := pc.match_substring_regex(column.cells, UNDONE_STATUS)).as_py():
        return None if roles.describes_item(name) and "order_id" not in roles.found else undone
    return None


def without_undone(table: TextTable, roles: LogRoles, is_labelled: bool) -> TextTable:
    """Where rows have a label, that says what they are, and only the config skips any."""
    reading = roles.reading
    declared = [name for name, kind in reading.config.context.items() if kind != IGNORE]
    features = [feature.name for feature in reading.schema.on("context")] if reading.schema else declared
    given = [name for name in table.names if find_name([name], list(reading.config.skip or ()))]
    for name in (
        given
        if is_labelled
        else (name for name in table.names if name in given or not find_name([name], features))
    ):
        if (undone := _undone(table.column(name), roles)) is None or not pc.any(undone).as_py():
            continue
        if "type" in roles.found and name not in given:
            # An event such as a refund already counts against its item.
            types = table.column(roles.found["type"].name).cells
            is_dislike = pc.match_substring_regex(types, "|".join(DISLIKE_WORDS), ignore_case=True)
            undone = pc.and_not(undone, is_dislike)
        shown = ", ".join(pc.unique(table.column(name).cells.filter(undone))[:3].to_pylist())
        reason = f"that are no likes, as {name!r} says ({shown})"
        before, table = table, table.skip(undone, reason, reading.notes, is_data=False)
        if table is not before and name not in given:
            reading.notes[-1] += f". To keep them, add to the config:{setting('data.skip', name, [])}"
    return table
