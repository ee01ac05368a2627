"""Read numbers as files spell them."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from reelrank.features.kinds import KINDS
from reelrank_training.data.table import Column, TextTable

_TYPES: dict[object, pa.DataType] = {
    str: pa.string(),
    float: pa.float64(),
    list[str]: pa.list_(pa.string()),
    list[float]: pa.list_(pa.float64()),
}
ARROW_TYPES = {name: _TYPES[kind.value_type] for name, kind in KINDS.items()}

GROUP_MARKS = {".": "[, '\u00a0\u202f]", ",": "[. '\u00a0\u202f]"}
EVIDENCE_ROWS = 1000
WITH_UNIT = (
    r"^(?P<before>[$€£¥₹]?) ?(?P<number>[-+]?[\d.,' \x{a0}\x{202f}]*\d)[ \x{a0}]?"
    r"(?P<after>[$€£¥₹%]|USD|EUR|GBP|kr|k?g|lbs?|oz|[ckm]?m|m?l|[KMGT]B|mins?|minutes|h|pages|)$"
)


def _pattern(decimal: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}({GROUP_MARKS[decimal]}\d{{3}})+)"
    mark = re.escape(decimal)
    return rf"^[+-]?({whole}({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?$"


def _finite(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def read_numbers(cells: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    """Null where a cell is no finite number."""
    cells = pc.replace_substring(cells, "\u2212", "-")
    cells = pc.if_else(pc.match_substring_regex(cells, _pattern(decimal)), cells, None)
    cells = pc.replace_substring_regex(cells, GROUP_MARKS[decimal], "")
    return _finite(pc.replace_substring(cells, decimal, ".").cast(pa.float64()))


def without_unit(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """`$5` and `90 min` are numbers where the column has no other unit."""
    parts = pc.extract_regex(cells, WITH_UNIT)
    units = pc.binary_join_element_wise(pc.struct_field(parts, "before"), pc.struct_field(parts, "after"), "")
    if len(set(pc.unique(units).to_pylist()) - {"", None}) != 1:
        return cells
    return pc.coalesce(pc.struct_field(parts, "number"), cells)


def evident_decimal(table: TextTable) -> str | None:
    """The mark that the file's first rows show, in a column that no other mark would fit."""
    shown = set()
    for cells in table.cells.slice(0, EVIDENCE_ROWS).columns:
        fitting = [mark for mark in GROUP_MARKS if read_numbers(cells, mark).null_count == cells.null_count]
        if len(fitting) == 1:
            shown.update(fitting)
    return shown.pop() if len(shown) == 1 else None


def numbers(column: Column) -> pa.ChunkedArray:
    """Read a column by the mark that fits more of it. Null where a cell is no finite number."""
    # A narrower float goes by its text, which is 0.1 and not 0.10000000149.
    if pa.types.is_integer(column.values.type) or column.values.type == pa.float64():
        return _finite(column.values.cast(pa.float64(), safe=False))
    decimal = column.table.decimal
    if decimal != "," or not pc.any(pc.match_substring(column.cells, ".")).as_py():
        try:
            return _finite(column.cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            pass
    point, comma = read_numbers(column.cells, "."), read_numbers(column.cells, ",")
    if point.null_count != comma.null_count:
        return point if point.null_count < comma.null_count else comma
    if decimal is None:
        column.refuse(
            pc.and_(pc.not_equal(point, comma), pc.match_substring(column.cells, ",")),
            'may have a decimal comma or a thousands separator; set decimal = "," or "." under [data]',
        )
    return comma if decimal == "," else point
