"""Several labels at once, such as genres. The known ones share a weight of 1."""

import re

import numpy as np
from msgspec.structs import replace

from reelrank.features.kinds.base import Cells, Column, Field, Kind, Vocabulary, Weighted, WeightedColumn
from reelrank.features.kinds.categorical import FREE_TEXT, Categorical, category, unlearnable

LIST_SEPARATOR = "|"
# In a cell, this precedes each element of a Parquet or JSON list, which may itself hold a "|".
ELEMENT_MARK = "\x02"
SEPARATORS = f"[{LIST_SEPARATOR}{ELEMENT_MARK}]"
LIST_ENDINGS = ("genres", "tags", "categories", "keywords")
MAX_LIST_WIDTH = 16


class List(Kind[list[str]]):
    value_type = list[str]

    def recognises(self, cells: Cells) -> bool:
        is_list = cells.words[-1] in LIST_ENDINGS or cells.holds(SEPARATORS)
        return is_list and (cells.holds(ELEMENT_MARK) or self.objection(cells) != FREE_TEXT)

    def objection(self, cells: Cells) -> str | None:
        return unlearnable([part for text in cells.texts for part in re.split(SEPARATORS, text) if part])

    def parse(self, raw: object) -> list[str] | None:
        parts = raw if isinstance(raw, list) else category(raw).split(LIST_SEPARATOR)
        return sorted({category(part) for part in parts} - {""}) or None

    def labels(self, value: list[str]) -> list[str]:
        return value

    def fit(self, field: Field, column: Column, trained: int) -> tuple[Field, list[str]]:
        width = np.asarray(column.value_lengths().fill_null(1)).max(initial=1)
        parts = column[:trained].flatten()
        return Categorical().fit(replace(field, width=min(int(width), MAX_LIST_WIDTH)), parts, len(parts))

    def encode(self, field: Field, value: list[str], vocabulary: Vocabulary) -> Weighted:
        found = [vocabulary.get(field.token(label)) for label in value]
        rows = [row for row in found if row is not None][: field.width] or [field.first_row]
        return rows, [1 / len(rows)] * len(rows), None not in found

    def encode_column(self, field: Field, column: Column, vocabulary: Vocabulary) -> WeightedColumn:
        found = Categorical().encode_column(replace(field, width=1), column.flatten(), vocabulary)[0][:, 0]
        known = found != field.first_row
        owners = np.asarray(column.value_parent_indices())[known]
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        fits = places < field.width
        owners, places = owners[fits], places[fits]
        rows, weights = field.unknown(len(column))
        rows[owners, places] = found[known][fits]
        weights[owners, places] = 1 / np.bincount(owners)[owners]
        return rows, weights
