"""The values that a caller wants with each item, to draw it by."""

from collections.abc import Sequence

from reelrank.engine.catalogue import Catalogue
from reelrank.errors import InputError
from reelrank.features.columns import AttributeColumn, Column, FeatureColumn
from reelrank.features.schema import Value


class Fields:
    def __init__(self, catalogue: Catalogue, names: Sequence[str]) -> None:
        self._catalogue = catalogue
        try:
            # None stands for the title.
            self.columns: dict[str, Column | None] = {
                name: None if name.casefold() == "title" else catalogue.column(name) for name in names
            }
        except ValueError as error:
            raise InputError("fields", str(error)) from None
        self._has_features = any(isinstance(column, FeatureColumn) for column in self.columns.values())

    def of(self, item_id: str) -> dict[str, Value | None]:
        """By the names as they were asked for."""
        catalogue, values = self._catalogue, dict[str, Value | None].fromkeys(self.columns)
        if (position := catalogue.positions.get(item_id)) is None:
            return values
        features = catalogue.features(position) if self._has_features else {}
        for name, column in self.columns.items():
            if isinstance(column, AttributeColumn):
                values[name] = column.value_at(position)
            elif isinstance(column, FeatureColumn):
                values[name] = features.get(column.name)
            else:
                values[name] = item_id if column else catalogue.titles[position]
        return values
