"""Turn a shop's lines into one row for each thing that someone took."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.features.kinds.list import ELEMENT_MARK
from reelrank_training.data.feedback import DISLIKE_WORDS
from reelrank_training.data.roles import LogRoles
from reelrank_training.data.sources import IGNORE, find_name, name_words, setting, squashed
from reelrank_training.data.table import SAMPLE_ROWS, WARNED_SHARE, Column, TextTable, matching, trimmed

UNDONE = r"(cancell?ed|refunded|returned|failed|voided|declined|rejected|charged?back|storniert|annul.e?)"
UNDONE_STATUS = rf"(?i)(^|\PL)({UNDONE}|cancel|refund|void)(\PL|$)"
# `partially_refunded` and `not returned` leave a purchase.
NOT_WHOLLY = r"(?i)(^|\PL)(part\pL*|not?|non|never)\PL"
BELOW_ZERO = r"^\D?[-(\x{2212}]\D*[\d.,]*[1-9]|[1-9][\d.,]*-$"
UNDONE_FLAG = rf"^(is|was|order|date)?({UNDONE}|cancel|cancellation|refund|return)(at|on|date|flag)?$"
NOT_SET = r"(?i)^(0|0\.0+|false|f|no|n|not .*|none|null|nan?|nat|n/a|\\n|-|0000-00-00.*)$"
MOST_STATUSES = 30
QUANTITY_WORDS = frozenset(["quantity", "qty", "units"])
BRACKETS = rf"""^[\[{{({ELEMENT_MARK}]|[\]}})]$|['"]"""


def _split(cells: pa.ChunkedArray, separator: str) -> pa.ListArray:
    return pc.split_pattern(pc.replace_substring_regex(cells, BRACKETS, ""), separator).combine_chunks()


def _item_separator(column: Column, items: TextTable | None) -> str:
    """A list's ids come first in some cells and later in others. In `shirt|red` each part stays put."""
    cells = column.cells[:SAMPLE_ROWS].drop_null()
    listed = [cells for cells in items.cells.columns if cells.type == pa.string()] if items else []
    for separator in (ELEMENT_MARK, "|", ",", ";", " ") if column.values.type == pa.string() else ():
        several = cells.filter(pc.match_substring(cells, separator))
        if len(several) <= WARNED_SHARE * len(cells):
            continue
        if any(pc.any(pc.is_in(several, keys)).as_py() for keys in listed):
            return ""
        lists = _split(cells, separator)
        first, later = (trimmed(pc.list_slice(lists, *ends).flatten()) for ends in ((0, 1), (1,)))
        # Words recur in titles as ids do in lists.
        are_ids = separator != " " or pc.all(pc.match_substring_regex(later, r"\d")).as_py()
        if separator == ELEMENT_MARK or (are_ids and (pc.mean(pc.is_in(later, first)).as_py() or 0) > 0.5):
            return separator
    return ""


def one_item_a_row(table: TextTable, roles: LogRoles) -> TextTable:
    reading, column = roles.reading, table.column(roles.names["item_id"])
    separator = reading.config.item_separator
    if not isinstance(separator, str) and reading.schema:
        separator = reading.schema.columns.get("item_id.separator", "")
    elif not isinstance(separator, str):
        separator = _item_separator(column, roles.sides.get("item_id"))
    if not separator:
        return table
    roles.decided["item_id.separator"] = separator
    # These are about the whole cell.
    roles.names.pop("title", None)
    roles.names.pop("value", None)
    lists = _split(column.cells.fill_null(""), separator)
    reading.notes.append(
        f"{column}: its cells are lists of ids, and each id became a row; "
        'if a cell is one id, set item_separator = "" under [data]'
    )
    table = table.take(np.asarray(lists.value_parent_indices()))
    return table.with_column(column.name, pa.chunked_array([trimmed(lists.flatten())]))


def _without(values: pa.Array, pattern: str) -> pa.Array:
    return values.filter(pc.invert(pc.match_substring_regex(values, pattern)))


def _undone(column: Column, roles: LogRoles) -> pa.Array | None:
    """The column's values that mark a row as cancelled, refunded or failed, if it is such a column."""
    skip, name = roles.reading.config.skip or {}, column.name
    if given := find_name([name], list(skip)):
        return pa.array(skip[given], pa.string())
    if QUANTITY_WORDS.intersection(name_words(name)) or name == roles.names.get("value"):
        # A gift costs 0, while 0 plays are no like.
        zero = r"|^0[.,0]*$" * bool(re.search("play|listen|label|rating|click", squashed(name)))
        return matching(pc.unique(column.cells), BELOW_ZERO + zero)
    if name not in roles.others:
        return None
    if re.match(UNDONE_FLAG, squashed(name)):
        return _without(pc.unique(column.cells), NOT_SET)
    if column.values.type != pa.string() or len(pc.unique(column.cells[:1000])) > MOST_STATUSES:
        return None
    # Under another name it must be the whole cell, since a product may be called `Void`.
    is_named = re.search("status|state", squashed(name))
    values = matching(pc.unique(column.cells), UNDONE_STATUS if is_named else f"(?i)^{UNDONE}$")
    values = _without(values, NOT_WHOLLY)
    # A series may be cancelled too, and its viewers still liked it.
    return None if len(values) and roles.describes_item(name) else values


def without_undone(table: TextTable, roles: LogRoles, is_labelled: bool) -> TextTable:
    """Where rows have a label, that says what they are, and only the config skips any."""
    reading = roles.reading
    declared = [name for name, kind in reading.config.context.items() if kind != IGNORE]
    features = [feature.name for feature in reading.schema.on("context")] if reading.schema else declared
    given = [name for name in table.names if find_name([name], list(reading.config.skip or ()))]
    for name in table.names:
        if name not in given and (is_labelled or find_name([name], features)):
            continue
        if (values := _undone(table.column(name), roles)) is None or not len(values := values.drop_null()):
            continue
        undone = pc.is_in(table.column(name).cells, values)
        if "type" in roles.names and name not in given:
            # An event such as a refund already counts against its item.
            types = table.column(roles.names["type"]).cells
            is_dislike = pc.match_substring_regex(types, "|".join(DISLIKE_WORDS), ignore_case=True)
            undone = pc.and_not(undone, is_dislike)
        shown = ", ".join(values[:3].to_pylist())
        reason = f"that are no likes, as {name!r} says ({shown})"
        before, table = table, table.skip(undone, reason, reading.notes, is_data=False)
        if table is not before and name not in given:
            reading.notes[-1] += f". To keep them, add to the config:{setting('data.skip', name, [])}"
    return table
