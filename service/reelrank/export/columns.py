"""The columns that describe an export's items: the title, and the fields that were asked for."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from reelrank.engine.catalogue import Catalogue
from reelrank.errors import ConfigError
from reelrank.export.files import SCHEMA
from reelrank.features.columns import AttributeColumn, Column, FeatureColumn
from reelrank.serving.fields import Fields


def _type(column: Column | None) -> pa.DataType:
    if isinstance(column, AttributeColumn):
        types = set(map(type, column.values)) - {type(None)}
        if types in ({bool}, {int}):
            return pa.bool_() if types == {bool} else pa.int64()
        return pa.float64() if types and types <= {int, float} else pa.string()
    return pa.float64() if isinstance(column, FeatureColumn) and column.is_numeric else pa.string()


def _text(value: object) -> str | None:
    """A list is written as an items file has it."""
    if isinstance(value, list):
        return "|".join(map(str, value))
    return None if value is None else str(value)


class ItemColumns:
    def __init__(self, catalogues: Sequence[Catalogue], names: Sequence[str]) -> None:
        """The active version's catalogue comes first. A canary's may have more items."""
        names = ["title", *(name for name in names if name.casefold() not in ("title", "item_id"))]
        for name in set(names).intersection(SCHEMA.names):
            raise ConfigError(f"the field {name} has the name of one of an export's own columns")
        self._fields = [(catalogue, Fields(catalogue, names)) for catalogue in catalogues]
        self._types = {}
        for name in names:
            types = {_type(fields.columns[name]) for _, fields in self._fields}
            self._types[name] = types.pop() if len(types) == 1 else pa.string()
        self.schema = pa.schema([*SCHEMA, *self._types.items()])

    def _of(self, item_id: str) -> dict[str, object]:
        listing = (fields for catalogue, fields in self._fields if item_id in catalogue.positions)
        values = next(listing, self._fields[0][1]).of(item_id)
        return {name: _text(one) if self._types[name] == pa.string() else one for name, one in values.items()}

    def added(self, rows: pa.Table) -> pa.Table:
        ids = pc.unique(rows["item_id"])
        items = pa.Table.from_pylist(list(map(self._of, ids.to_pylist())), pa.schema(self._types))
        described = items.take(pc.index_in(rows["item_id"], ids))
        return pa.table([*rows.columns, *described.columns], schema=self.schema)
