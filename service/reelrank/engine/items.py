"""Compute items' shares of the model: all of them at export, and single ones while serving."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle.tables import ItemRecord
from reelrank.engine.graphs import Graph, ItemTables, slots
from reelrank.features.encoder import Encoded, Field, Vocabulary, encode
from reelrank.features.kinds import KINDS
from reelrank.features.schema import Feature, Schema, Value, Values

_TRUTHS = dict.fromkeys(("true", "yes", "y", "t"), True) | dict.fromkeys(("false", "no", "n", "f"), False)


def item_values(
    fields: Sequence[Field], position: int, features: Mapping[str, Value | None]
) -> list[Value | None]:
    return [position, *(features.get(field.name) for field in fields[1:])]


def encode_items(
    fields: Sequence[Field], items: Iterable[tuple[int, Values]], vocabulary: Vocabulary
) -> list[Encoded]:
    """Items are (catalogue position, features)."""
    return [encode(fields, item_values(fields, *item), vocabulary) for item in items]


def item_shares(graph: Graph, encoded: Sequence[Encoded]) -> ItemTables:
    return ItemTables(*graph.run(["vector", "hidden"], slots(encoded)))


def unknown_features(encoded: Encoded) -> list[str]:
    """Whether an id is known follows from its position, so that is not stored per item."""
    return [name for name in encoded.unknown if name != "item_id"]


def ranged_features(schema: Schema) -> list[Feature]:
    return [feature for feature in schema.on("item") if KINDS[feature.kind].ranged]


def attribute_values(schema: Schema, items: Sequence[ItemRecord]) -> dict[str, list[Value | None]]:
    """By catalogue position. A column of nothing but yes and no, in any spelling, holds booleans."""
    columns: dict[str, list[Value | None]] = {}
    for attribute in schema.attributes:
        values = [item.attributes.get(attribute.name) for item in items]
        truths = [_TRUTHS.get(str(value).lower()) for value in values]
        columns[attribute.name] = list(truths) if truths.count(None) == values.count(None) else values
    return columns


def numeric_table(schema: Schema, items: Sequence[Values]) -> NDArray[np.float64]:
    """One row per item and one column per ranged feature, for filters. Missing is NaN."""
    ranged = [(feature.name, KINDS[feature.kind].amount) for feature in ranged_features(schema)]
    rows = [[amount(item[name]) if name in item else np.nan for name, amount in ranged] for item in items]
    return np.array(rows, np.float64).reshape(len(items), len(ranged))
