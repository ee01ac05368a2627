"""Give each id one row, in a table of items or users that has several for some."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank_training.data.dataset import Reading
from reelrank_training.data.sources import USUAL_NAMES, find_name, named
from reelrank_training.data.table import TextTable, as_text, commonest
from reelrank_training.data.times import unix_seconds

# These are for `named`.
PROPERTY, VALUE = r"(.*_)?(property|attribute|key|field|feature|spec)(_.*)?", r"(.*_)?(value|val)"
LABEL = r"(.*_)?(tag|genre|category|keyword|topic|label)"
MOST_PROPERTIES = 50


def _merged(table: TextTable, key: str, notes: list[str]) -> TextTable:
    """An id's last value of each column counts. A shop's export names a product in its first row only."""
    ids, last = table.cells[key], len(table.cells) - 1

    def last_rows(name: str) -> pa.ChunkedArray:
        filled = pc.if_else(pc.is_valid(table.cells[name]), ids, None)
        return pc.subtract(last, pc.index_in(ids, filled[::-1]))

    for name in table.names:
        table = table.with_column(name, table.cells[name].take(last_rows(name)))
    reason = f"whose {key!r} comes again in a later row, keeping the values that the later row lacks"
    return table.skip(pc.not_equal(last_rows(key), np.arange(last + 1)), reason, notes, is_data=False)


def _pivoted(table: TextTable, names: str, values: str, wanted: set[str], reading: Reading) -> TextTable:
    properties, cells = table.column(names).cells, table.column(values).cells
    found = commonest(properties).field("values").to_pylist()
    kept = [name for at, name in enumerate(found) if at < MOST_PROPERTIES or name in wanted]
    reading.notes.append(
        f"{table.file}: has a row for each {names!r}; the commonest {len(kept)} of {len(found):,} "
        "became columns"
    )
    time = find_name(USUAL_NAMES["timestamp"], table.names)
    is_timed = time and not table.cells[time].null_count
    times = unix_seconds(table.column(time or ""), None, reading) if is_timed else table.row_numbers
    spent = [name for name in (names, values, time, find_name(["meta_id"], table.names)) if name]
    table = replace(table, cells=table.cells.drop_columns(spent))
    for name in sorted(set(kept) - set(table.names)):
        table = table.with_column(name, pc.if_else(pc.equal(properties, name), cells, None))
    return table.take(np.argsort(times, kind="stable"))


def one_row_an_id(table: TextTable, key: str, reading: Reading) -> TextTable:
    """A row for each property gives a column for each, and a row for each tag gives a list."""
    others, ids = [name for name in table.names if name != key], len(pc.unique(table.cells[key]))
    if ids == len(table.cells):
        return table
    kinds = {one.name: one.kind for one in reading.schema.features} if reading.schema else reading.config.item
    if len(others) == 1 and named(LABEL, others) and kinds.get(others[0], "list") == "list":
        lists = table.cells.drop_null().group_by(key, use_threads=False).aggregate([(others[0], "list")])
        cells = as_text(lists[-1]).take(pc.index_in(table.cells[key], lists[key]))
        return _merged(table.with_column(others[0], cells), key, [])
    for names, values in pairwise(others):
        if (named(PROPERTY, [names]) or named(VALUE, [values])) and values not in kinds:
            pairs = pa.table({"id": table.cells[key], "name": table.column(names).cells}).drop_null()
            if len(pairs.group_by(["id", "name"]).aggregate([])) > 1.2 * ids:
                return _merged(_pivoted(table, names, values, set(kinds), reading), key, [])
    return _merged(table, key, reading.notes)
