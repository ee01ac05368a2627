"""What a kind of feature is given, and what it must answer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

# An Arrow array. Kinds use its methods alone, so that serving need not import Arrow.
Column = Any
Side = Literal["user", "item", "context"]
# Token -> row. An absent token, or a None, is a value that the model has not seen.
Vocabulary = Mapping[str, int | None]
# At most `width` rows, their weights, and whether the model has seen the value.
Weighted = tuple[list[int], list[float], bool]
# Rows and weights, both of shape [values, width].
WeightedColumn = tuple[NDArray[np.int32], NDArray[np.float32]]
Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]
V = TypeVar("V")


class Field(Struct, frozen=True, omit_defaults=True):
    """A feature's `size` rows of the embedding table, of which a value fills up to `width` slots.

    The first row stands for "unknown or missing". A spare slot holds it with weight 0.
    """

    name: str
    side: Side
    kind: str
    first_row: int
    size: int = 1
    width: int = 1
    knots: tuple[float, ...] = ()
    # A vector's centre and then its components, as rows of little-endian float32.
    projection: bytes = b""

    def token(self, label: str) -> str:
        # The row is unique to the field, so no name or value can make two tokens collide.
        return f"{self.first_row}:{label}"

    def unknown(self, count: int) -> WeightedColumn:
        weights = np.zeros((count, self.width), np.float32)
        weights[:, 0] = 1
        return np.full((count, self.width), self.first_row, np.int32), weights


class Cells(Protocol):
    """A column of a file: its `values` as the file types them, and the `words` of its name."""

    side: Side
    words: list[str]
    values: Column

    @property
    def texts(self) -> list[str]:
        """A sample of the filled cells."""

    def holds(self, pattern: str) -> bool:
        """Whether any cell of the whole column matches."""

    def distinct_share(self) -> float:
        """Of the whole column's filled cells."""

    def sampled_numbers(self) -> Numbers:
        """NaN where a cell is no number. Cells such as `N/A` are left out."""

    def numbers(self) -> Column:
        """The column as numbers, in whichever way the file spells them."""

    def times(self) -> Column:
        """Likewise, as timestamps."""


class Range(NamedTuple):
    """Both ends are included."""

    min: float | str | None = None
    max: float | str | None = None


class Index(NamedTuple):
    """One feature over the catalogue: each item's amount, and the items that have any of some labels."""

    amounts: Callable[[], Numbers]
    having: Callable[[Sequence[str]], Mask]


class Kind(Generic[V]):
    """`V` is the type of a canonical value. A method refuses its input with a ValueError."""

    value_type: object = str
    # Whether values are amounts, which a filter can take a range of.
    ranged = False
    # What a request may hold. None stands for the limit on ids.
    longest_text: int | None = None
    longest_list = 256

    def recognise(self, cells: Cells) -> str | None:
        """Why a column is of this kind, if it is."""
        return None

    def objection(self, cells: Cells) -> str | None:
        """Why a model could learn nothing from a recognised column."""
        return None

    def length(self, cells: Cells) -> int:
        """How many elements every value must have, or 0 for any number."""
        return 0

    def separator(self, cells: Cells) -> str:
        """What separates the values in one text, where that is not a `|`."""
        return ""

    def parse(self, raw: object) -> V | None:
        """Spell a value the same way whether it came from a file or from JSON."""
        raise NotImplementedError

    def read(self, cells: Cells) -> Column | None:
        """The whole column, or None for its text. Unless it holds numbers, each distinct value is parsed."""
        return None

    def labels(self, value: V) -> list[str]:
        """What a value is looked up by, in the vocabulary and in the catalogue's index."""
        return []

    def amount(self, value: V) -> float:
        raise NotImplementedError

    def fit(self, field: Field, column: Column, trained: int) -> tuple[Field, list[str]]:
        """Shape a field to the first `trained` values, and list the labels that get its rows."""
        raise NotImplementedError

    def encode(self, field: Field, value: V, vocabulary: Vocabulary) -> Weighted:
        raise NotImplementedError

    def encode_column(self, field: Field, column: Column, vocabulary: Vocabulary) -> WeightedColumn:
        """Encodes each distinct text once. A kind with other values overrides it."""
        coded = column.dictionary_encode()
        rows, weights = field.unknown(len(coded.dictionary) + 1)
        for at, value in enumerate(coded.dictionary.to_pylist()):
            found, shares, _ = self.encode(field, value, vocabulary)
            rows[at, : len(found)], weights[at, : len(found)] = found, shares
        codes = np.asarray(coded.indices.fill_null(-1))
        return rows[codes], weights[codes]

    def among(self, index: Index, values: Sequence[V]) -> Mask:
        return index.having([label for value in values for label in self.labels(value)])

    def within(self, index: Index, wanted: Range) -> Mask:
        raise ValueError("min and max need a numeric feature or a date; give a list of values")


def single(raw: object) -> object:
    if isinstance(raw, list):
        raise ValueError("takes one value, not a list")
    return raw
