"""Choose a table's features: by the schema if there is one, else by the config, else by inference."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError, InputError
from reelrank.features.kinds import KINDS
from reelrank.features.kinds.base import Numbers
from reelrank.features.kinds.list import ELEMENT_MARK
from reelrank.features.kinds.numeric import QUANTITY_WORDS
from reelrank.features.schema import Feature, Schema, Side
from reelrank_training.data.sources import IGNORE, DataConfig, find_name
from reelrank_training.data.table import SAMPLE_ROWS, Column, TextTable, as_text, counted, sample
from reelrank_training.data.values import ARROW_TYPES, date_seconds, numbers, read_numbers, says_missing

FeatureColumns = dict[Feature, pa.ChunkedArray]
WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
SAMPLE_BYTES = 8_000_000
OCCASION_ID = r"(request|session|event|impression|transaction|order|row|trace)_?(id|uuid)"


class FileCells:
    """A column as the kinds see it: see `Cells`."""

    def __init__(self, column: Column, side: Side, notes: list[str]) -> None:
        self.column, self.side, self.notes = column, side, notes
        self.words = [word.lower() for word in re.findall(WORD, column.name)] or [""]
        self.values = column.values

    @cached_property
    def _sample(self) -> pa.ChunkedArray:
        filled = self.values.drop_null()
        rows = min(SAMPLE_ROWS, SAMPLE_BYTES * len(filled) // (filled.nbytes + 1) + 1)
        return as_text(sample(filled, rows)).drop_null()

    @cached_property
    def texts(self) -> list[str]:
        return list(self._sample.to_pylist())

    def holds(self, pattern: str) -> bool:
        cells = self.values if self.values.type == pa.string() else self._sample
        return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())

    def distinct_share(self) -> float:
        return float(pc.count_distinct(self.values).as_py() / pc.count(self.values).as_py())

    def sampled_numbers(self) -> Numbers:
        cells = self._sample.filter(pc.invert(says_missing(self._sample)))
        return np.asarray(min((read_numbers(cells, mark) for mark in ".,"), key=lambda read: read.null_count))

    def numbers(self) -> pa.ChunkedArray:
        return self._counting_unread(numbers(self.column), "number")

    def times(self) -> pa.ChunkedArray:
        seconds = self._counting_unread(date_seconds(self.column), "date")
        return pc.floor(seconds).cast(pa.int64()).cast(pa.timestamp("s"))

    def _counting_unread(self, values: pa.ChunkedArray, noun: str) -> pa.ChunkedArray:
        column, unread = self.column, self.column.unread(values)
        if count := pc.sum(unread).as_py():
            stray = pc.and_not(unread, says_missing(column.cells))
            if pc.sum(stray).as_py() > len(values) - values.null_count:
                raise DataError(
                    f"{column}, {column.first(stray)} is not a {noun}; "
                    f"set another kind for the column under [data.{self.side}]"
                )
            self.notes.append(
                f"{column}: found no {noun} in {counted(count, 'cell')}, read as missing "
                f"(first: {column.first(unread)})"
            )
        return values


def _canonical(cells: FileCells, feature: Feature) -> pa.ChunkedArray:
    """By the service's own parser, once per distinct cell, so that the two cannot drift apart."""
    column, source = cells.column, KINDS[feature.kind].read(cells)
    if source is None:
        source = column.cells
    elif not pa.types.is_timestamp(source.type):
        if feature.length:
            column.refuse(
                pc.not_equal(pc.list_value_length(source), feature.length),
                f"must have {feature.length} numbers",
            )
        return source.cast(ARROW_TYPES[feature.kind])
    distinct = pc.unique(source).drop_null()
    given, parsed = distinct.to_pylist(), []
    for raw in given:
        is_list = isinstance(raw, str) and raw[0] == ELEMENT_MARK
        try:
            parsed.append(feature.parse(raw[1:].split(ELEMENT_MARK) if is_list else raw))
        except InputError as error:
            column.refuse(pc.equal(source, raw), f"does not fit: the feature {error.problem}")
    if parsed == given and source.type == ARROW_TYPES[feature.kind]:
        return source
    values = pa.array(parsed, ARROW_TYPES[feature.kind])
    return pa.chunked_array(
        [values.take(chunk) for chunk in pc.index_in(source, distinct).chunks], values.type
    )


def _inferred(cells: FileCells) -> str:
    column, side, notes = cells.column, cells.side, cells.notes
    name, kind = next((name, kind) for name, kind in KINDS.items() if kind.recognises(cells))
    objection = kind.objection(cells) if cells.texts else "it has no values"
    if side == "context" and re.fullmatch(OCCASION_ID, "_".join(cells.words)):
        objection = "its values will not recur in later requests"
    if objection:
        notes.append(f"{column}: left out, as {objection}; to keep it, set its kind in [data.{side}]")
    elif kind is KINDS["categorical"] and cells.words[-1] in QUANTITY_WORDS:
        notes.append(f"{column}: read as categories, because its values are not plain numbers")
    return IGNORE if objection else name


def _configured(table: TextTable, names: Sequence[str], side: Side, config: DataConfig) -> dict[str, str]:
    kinds = {}
    for wanted, kind in config.kinds(side).items():
        name = find_name([wanted], names)
        if name is None:
            raise DataError(
                f"{table.file}: [data.{side}] names {wanted!r}, which is not a feature column; "
                f"the feature columns are: {', '.join(names) or 'none'}"
            )
        kinds[name] = kind
    return kinds


def _chosen(
    table: TextTable, names: Sequence[str], side: Side, config: DataConfig, notes: list[str]
) -> Iterator[Feature]:
    kinds = {**table.kinds, **_configured(table, names, side, config)}
    for name in names:
        cells = FileCells(table.column(name), side, notes)
        kind = kinds.get(name) or _inferred(cells)
        if kind != IGNORE:
            yield Feature(name, side, kind, KINDS[kind].length(cells))


def missing_features(features: Sequence[Feature], rows: int) -> FeatureColumns:
    return {feature: pa.chunked_array([pa.nulls(rows, ARROW_TYPES[feature.kind])]) for feature in features}


def feature_columns(
    table: TextTable,
    names: Sequence[str],
    side: Side,
    config: DataConfig,
    schema: Schema | None,
    notes: list[str],
) -> FeatureColumns:
    """`names` are the table's columns that have no role."""
    columns: FeatureColumns = {}
    for feature in schema.on(side) if schema else _chosen(table, names, side, config, notes):
        if name := find_name([feature.name], names):
            columns[feature] = _canonical(FileCells(table.column(name), side, notes), feature)
        else:
            notes.append(f"warning: {table.file} has no column {feature.name!r}; it is missing in every row")
            columns |= missing_features([feature], len(table.cells))
    return columns
