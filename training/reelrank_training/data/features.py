"""Choose a table's features: by the schema if there is one, else by the config, else by inference."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from reelrank.errors import DataError, InputError
from reelrank.features.kinds import KINDS
from reelrank.features.kinds.base import Numbers
from reelrank.features.kinds.categorical import LEAST_ROWS_TO_JUDGE, NEAR_UNIQUE, POSTAL_WORDS
from reelrank.features.kinds.list import ELEMENT_MARK
from reelrank.features.kinds.numeric import QUANTITY_WORDS
from reelrank.features.schema import Feature, Schema, Side
from reelrank_training.data.dataset import Reading
from reelrank_training.data.sources import ATTRIBUTE, IGNORE, DataConfig, find_name, name_words
from reelrank_training.data.table import (
    SAMPLE_ROWS,
    Column,
    TextTable,
    as_text,
    commonest,
    counted,
    sample,
    says_missing,
)
from reelrank_training.data.times import date_seconds
from reelrank_training.data.values import ARROW_TYPES, numbers, read_numbers, without_unit

FeatureColumns = dict[Feature, pa.ChunkedArray]
ATTRIBUTE_KINDS = ("date", "list", "numeric", "categorical")
SAMPLE_BYTES = 8_000_000
# As MySQL, PostgreSQL and IMDb's files write it.
SQL_NULL = "\\N"
LINK = r"(?i)^\x02?((https?:)?//|www\.|/\S+$|\S+\.(jpe?g|png|gif|webp|avif|svg)\b)"
YES_OR_NO = "(?i)^(0|1|true|false|yes|no)$"
PERSONAL = "such a value identifies a person"
PERSONAL_NAME = re.compile(
    r"(^|_)(e?mail|(tele|cell)?phone|tel|mobile_(number|no)|street|addr(ess)?|surname)(_(number|no|line|name))?$"
    r"|^name$|(first|last|full|given|family|middle|nick|vor|nach|user|customer|buyer|billing|shipping|contact"
    r"|recipient|reviewer|profile|display|member|client)_?name$"
)
# An email address, a phone number, an IP address or a street.
PERSONAL_VALUE = (
    r"(?i)[^\s/]@[\w-]+\.\pL|^'?\+\d[\d ().-]{7,}$|^\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}$|^(\d{1,3}\.){3}[1-9]\d*$"
    r"|^\d+\w? .*\b(street|st|road|rd|avenue|ave|lane|drive)\b"
)


class FileCells:
    """A column as the kinds see it: see `Cells`."""

    def __init__(self, column: Column, side: Side, notes: list[str]) -> None:
        self.column, self.side, self.notes = column, side, notes
        self.words = name_words(column.name)
        self.values = column.values

    @cached_property
    def _sample(self) -> pa.ChunkedArray:
        filled = self.values.drop_null()
        rows = min(SAMPLE_ROWS, SAMPLE_BYTES * len(filled) // (filled.nbytes + 1) + 1)
        return as_text(sample(filled, rows)).drop_null()

    @cached_property
    def texts(self) -> list[str]:
        return list(self._sample.to_pylist())

    @cached_property
    def _distinct(self) -> pa.Array:
        return pc.unique(self.values).drop_null()

    def holds(self, pattern: str) -> bool:
        cells = self._distinct if self.values.type == pa.string() else self._sample
        return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())

    def are(self, pattern: str) -> bool:
        """Whether most of the filled cells match."""
        return (pc.mean(pc.match_substring_regex(self._sample[:2000], pattern)).as_py() or 0) > 0.5

    def is_personal(self) -> bool:
        # `has_email` is not.
        is_named = PERSONAL_NAME.search("_".join(self.words)) and not self.are(YES_OR_NO)
        return bool(is_named) or (self.are(PERSONAL_VALUE) and "version" not in self.words)

    def distinct_share(self) -> float:
        return float(len(self._distinct) / pc.count(self.values).as_py())

    def sampled_numbers(self) -> Numbers:
        distinct = pc.unique(self._sample)
        distinct = distinct.filter(pc.invert(says_missing(distinct)))
        cells, places = without_unit(distinct), pc.index_in(self._sample, distinct).drop_null()
        readings = (read_numbers(cells, mark).take(places) for mark in ".,")
        return np.asarray(min(readings, key=lambda read: read.null_count))

    def numbers(self) -> pa.ChunkedArray:
        column = self.column
        if self.values.type == pa.string() and without_unit(shown := pc.unique(self._sample)) is not shown:
            column = replace(column, values=without_unit(column.cells))
        return self._counting_unread(numbers(column), "number")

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
        value = raw[1:].split(ELEMENT_MARK) if is_list else None if raw == SQL_NULL else raw
        try:
            parsed.append(feature.parse(value))
        except InputError as error:
            column.refuse(pc.equal(source, raw), f"does not fit: the feature {error.problem}")
    if parsed == given and source.type == ARROW_TYPES[feature.kind]:
        return source
    values = pa.array(parsed, ARROW_TYPES[feature.kind])
    return pa.chunked_array(
        [values.take(chunk) for chunk in pc.index_in(source, distinct).chunks], values.type
    )


def inferred(cells: FileCells, choices: Sequence[str] = tuple(KINDS)) -> tuple[str, str]:
    """A kind, and the reason for it."""
    return next((name, reason) for name in choices if (reason := KINDS[name].recognise(cells)))


def _attribute_kind(cells: FileCells) -> str:
    # A link may hold commas and bars, and is returned as it stands.
    if cells.are(LINK) and not cells.holds(ELEMENT_MARK):
        return "categorical"
    return inferred(cells, ATTRIBUTE_KINDS)[0]


def _is_each_users_own(cells: FileCells, kind: str) -> bool:
    """Names and streets are, in any language."""
    if kind not in ("categorical", "text") or POSTAL_WORDS.intersection(cells.words):
        return False
    return 2 * [*Counter(cells.texts).values()].count(1) > max(len(cells.texts), LEAST_ROWS_TO_JUDGE)


def _learnable(cells: FileCells) -> tuple[str, str]:
    column, side = cells.column, cells.side
    if side == "item" and cells.are(LINK):
        return ATTRIBUTE, "its values are links"
    kind, reason = inferred(cells)
    objection = KINDS[kind].objection(cells) if cells.texts else "it has no values"
    if side == "item" and objection == NEAR_UNIQUE:
        return ATTRIBUTE, objection
    if side == "user" and (cells.is_personal() or _is_each_users_own(cells, kind)):
        objection = PERSONAL
    if objection:
        cells.notes.append(f"{column}: left out, as {objection}; to keep it, set its kind in [data.{side}]")
        return IGNORE, objection
    if kind == "categorical" and cells.words[-1] in QUANTITY_WORDS:
        cells.notes.append(f"{column}: read as categories, because its values are not plain numbers")
    return kind, reason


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


def _chosen(table: TextTable, names: Sequence[str], side: Side, reading: Reading) -> Iterator[Feature]:
    configured = _configured(table, names, side, reading.config)
    for name in names:
        cells = FileCells(table.column(name), side, reading.notes)
        if name in configured:
            use, reason = configured[name], "the config"
        elif name in table.kinds or name in table.spaced_lists:
            use, reason = table.kinds.get(name, "list"), "the file's format"
        else:
            use, reason = _learnable(cells)
        reading.record(side, cells.column, use, reason)
        if use != IGNORE:
            kind = _attribute_kind(cells) if use == ATTRIBUTE else use
            separator = " " if kind == "list" and name in table.spaced_lists else KINDS[kind].separator(cells)
            yield Feature(name, side, kind, KINDS[kind].length(cells), separator)


def _spellings(cells: FileCells, kind: str, values: pa.ChunkedArray) -> tuple[str, ...]:
    """Of labels that differ only in letter case, the commonest. In ids and links, case counts."""
    if kind not in ("categorical", "list") or cells.words[-1] in ("id", "hash", "key") or cells.are(LINK):
        return ()
    labels = commonest(pc.list_flatten(values) if kind == "list" else values).field("values")
    folded = pc.value_counts(pc.utf8_lower(labels))
    repeated = folded.field("values").filter(pc.greater(folded.field("counts"), 1))
    return tuple(labels.take(pc.index_in(repeated, pc.utf8_lower(labels))).to_pylist())


def missing_features(features: Sequence[Feature], rows: int) -> FeatureColumns:
    return {feature: pa.chunked_array([pa.nulls(rows, ARROW_TYPES[feature.kind])]) for feature in features}


def expected(schema: Schema, side: Side) -> list[Feature]:
    return [feature for feature in (*schema.features, *schema.attributes) if feature.side == side]


def feature_columns(table: TextTable, names: Sequence[str], side: Side, reading: Reading) -> FeatureColumns:
    """`names` are the table's columns that have no role. Attributes are among the result."""
    columns: FeatureColumns = {}
    notes = reading.notes
    for feature in expected(reading.schema, side) if reading.schema else _chosen(table, names, side, reading):
        if name := find_name([feature.name], names):
            cells = FileCells(table.column(name), side, notes)
            values = _canonical(cells, feature)
            if not reading.schema and (spellings := _spellings(cells, feature.kind, values)):
                values = _canonical(cells, feature := structs.replace(feature, spellings=spellings))
            columns[feature] = values
        else:
            notes.append(f"warning: {table.file} has no column {feature.name!r}; it is missing in every row")
            columns |= missing_features([feature], len(table.cells))
    return columns
