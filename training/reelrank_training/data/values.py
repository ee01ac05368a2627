"""Turn a column's text into a feature's canonical values."""

import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank.features.schema import Feature, Kind
from reelrank_training.data.numbers import numbers
from reelrank_training.data.table import ELEMENT_MARK, Column, counted

ARROW_TYPES: dict[Kind, pa.DataType] = {
    "categorical": pa.string(),
    "list": pa.list_(pa.string()),
    "numeric": pa.float64(),
}
MISSING_NUMBERS = pa.array(["na", "n/a", "#n/a", "nan", "null", "none", "unknown", "\\n", "-", "?"])


def says_missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Only among numbers: as a category, `NA` may well be Namibia."""
    return pc.is_in(pc.utf8_lower(cells), MISSING_NUMBERS)


def _numeric(column: Column, notes: list[str]) -> pa.ChunkedArray:
    values = numbers(column)
    unread = column.unread(values)
    if count := pc.sum(unread).as_py():
        stray = pc.and_not(unread, says_missing(column.cells))
        read = len(values) - values.null_count
        if pc.sum(stray).as_py() > read:
            raise DataError(f"{column}, {column.first(stray)} is not a number, but the feature is numeric")
        notes.append(
            f"{column}: found no number in {counted(count, 'cell')}, read as missing "
            f"(first: {column.first(unread)})"
        )
    return values


def canonical(column: Column, feature: Feature, notes: list[str]) -> pa.ChunkedArray:
    if feature.kind == "numeric":
        return _numeric(column, notes)
    if feature.kind == "categorical":
        column.refuse(pc.starts_with(column.cells, ELEMENT_MARK), "is a list, but the feature is categorical")
    # The service's own parser, once per distinct value, so that the two cannot drift apart.
    distinct = pc.unique(column.cells).drop_null()
    texts = distinct.to_pylist()
    parsed = [feature.parse(text.split(ELEMENT_MARK) if text[0] == ELEMENT_MARK else text) for text in texts]
    if parsed == texts:
        return column.cells
    values = pa.array(parsed, ARROW_TYPES[feature.kind])
    positions = pc.index_in(column.cells, distinct)
    return pa.chunked_array([values.take(chunk) for chunk in positions.chunks], values.type)
