"""One label out of many, such as a brand. Each known label has a row."""

import unicodedata
from collections.abc import Sequence

from msgspec.structs import replace

from reelrank.features.kinds.base import Cells, Column, Field, Kind, Vocabulary, Weighted, single

POSTAL_WORDS = frozenset(["zip", "zipcode", "postcode", "postal", "plz"])
LEAST_ROWS_TO_JUDGE = 20
NEAR_UNIQUE_SHARE = 0.95
NEAR_UNIQUE = "nearly every row has a value of its own"
FREE_TEXT = "it is free text"
FREE_TEXT_WORDS = 6


def category(raw: object) -> str:
    if isinstance(raw, float) and raw.is_integer():
        return str(int(raw))
    text = unicodedata.normalize("NFC", str(raw).strip())
    # pandas writes whole numbers so, once a column has an empty cell.
    if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal():
        return text[:-2]
    return text.lower() if text.lower() in ("true", "false") else text


def unlearnable(labels: Sequence[str]) -> str | None:
    if len(labels) < LEAST_ROWS_TO_JUDGE:
        return None
    share = len(set(labels)) / len(labels)
    if share > 0.5 and sum(label.count(" ") + 1 for label in labels) >= FREE_TEXT_WORDS * len(labels):
        return FREE_TEXT
    return NEAR_UNIQUE if share > NEAR_UNIQUE_SHARE else None


class Categorical(Kind[str]):
    def recognise(self, cells: Cells) -> str:
        return "no other kind fits"

    def objection(self, cells: Cells) -> str | None:
        reason = None if POSTAL_WORDS.intersection(cells.words) else unlearnable(cells.texts)
        # A sample overstates uniqueness, so the whole column has the last word.
        return None if reason == NEAR_UNIQUE and cells.distinct_share() <= NEAR_UNIQUE_SHARE else reason

    def parse(self, raw: object) -> str:
        return category(single(raw))

    def labels(self, value: str) -> list[str]:
        return [value]

    def fit(self, field: Field, column: Column, trained: int) -> tuple[Field, list[str]]:
        labels = column[:trained].unique().drop_null().sort().to_pylist()
        return replace(field, size=len(labels) + 1), labels

    def encode(self, field: Field, value: str, vocabulary: Vocabulary) -> Weighted:
        row = vocabulary.get(field.token(value))
        return [field.first_row if row is None else row], [1.0], row is not None


class Id(Kind[int]):
    """The value is an id's index: `UserRecord.index`, or an item's catalogue position."""

    def encode(self, field: Field, value: int, vocabulary: Vocabulary) -> Weighted:
        seen = 0 <= value < field.size - 1
        return [field.first_row + 1 + value if seen else field.first_row], [1.0], seen
