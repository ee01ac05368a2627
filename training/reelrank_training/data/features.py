"""Choose a table's features: by the schema if there is one, else by the config, else by inference."""

from collections.abc import Iterator, Sequence
from typing import cast

import pyarrow as pa

from reelrank.errors import DataError
from reelrank.features.schema import Feature, Kind, Schema, Side
from reelrank_training.data.inference import QUANTITY_WORDS, LeftOut, infer_kind, name_words
from reelrank_training.data.roles import find_name
from reelrank_training.data.sources import IGNORE, DataConfig
from reelrank_training.data.table import TextTable
from reelrank_training.data.values import ARROW_TYPES, canonical

FeatureColumns = dict[Feature, pa.ChunkedArray]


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
        column = table.column(name)
        kind = kinds.get(name) or infer_kind(column, side)
        if isinstance(kind, LeftOut):
            notes.append(f"{column}: left out, as {kind.reason}; to keep it, set its kind in [data.{side}]")
        elif kind != IGNORE:
            if kind == "categorical" and name not in kinds and name_words(name)[-1] in QUANTITY_WORDS:
                notes.append(f"{column}: read as categories, because its values are not plain numbers")
            yield Feature(name, side, cast(Kind, kind))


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
            columns[feature] = canonical(table.column(name), feature, notes)
        else:
            notes.append(f"warning: {table.file} has no column {feature.name!r}; it is missing in every row")
            columns |= missing_features([feature], len(table.cells))
    return columns
