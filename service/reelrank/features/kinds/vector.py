"""A fixed number of numbers, such as an embedding.

Each of its leading principal components has a row, and a value's place along it is that row's weight.
So a vector of any length takes few slots.
"""

import re
from collections import Counter

import numpy as np
from msgspec.structs import replace

from reelrank.features.kinds.base import (
    Cells,
    Column,
    Field,
    Kind,
    Numbers,
    Vocabulary,
    Weighted,
    WeightedColumn,
)
from reelrank.features.kinds.list import ELEMENT_MARK

VECTOR_WORDS = frozenset(["embedding", "embeddings", "emb", "vector", "vec"])
SEPARATOR = re.compile(rf"\s*[,;|{ELEMENT_MARK}]\s*|\s+")
LONGEST_VECTOR = 4096
LARGEST_NUMBER = 1e30
COMPONENTS = 24
FITTED_ROWS = 10_000
CHUNK_ROWS = 20_000
# A typical value's weights have a length of 1, so this only tames one far outside the data.
LARGEST_WEIGHT = 3.0


def _parts(text: str) -> list[str]:
    """As JSON, NumPy, PostgreSQL or a spreadsheet writes a vector."""
    return SEPARATOR.split(text.strip("[](){} \n").removeprefix(ELEMENT_MARK))


def _matrix(column: Column) -> Numbers:
    return np.asarray(column.flatten(), np.float64).reshape(len(column), -1)


def _weights(field: Field, vectors: Numbers) -> Numbers:
    projection = np.frombuffer(field.projection, "<f4").reshape(field.width + 1, -1)
    return np.asarray(((vectors - projection[0]) @ projection[1:].T).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT))


class Vector(Kind[list[float]]):
    value_type = list[float]
    longest_list = LONGEST_VECTOR

    def recognise(self, cells: Cells) -> str | None:
        texts = cells.texts[:200]
        vectors = list(map(_parts, texts))
        try:
            numbers = np.array([float(part or "nan") for vector in vectors for part in vector])
        except ValueError:
            return None
        length = self.length(cells)
        if VECTOR_WORDS.intersection(cells.words):
            return "its name" if length > 1 else None
        # `1,250.5` is one number, and lists of ids or of sizes are whole or have few values.
        fits = (
            length >= (2 if all(text[0] in f"[({{{ELEMENT_MARK}" for text in texts) else 4)
            and sum(len(vector) == length for vector in vectors) >= 0.9 * len(vectors)
            and len(np.unique(numbers[np.modf(numbers)[0] != 0])) > 3 * length
        )
        return "its values are lists of fractions, of one length" if fits else None

    def length(self, cells: Cells) -> int:
        lengths = Counter(len(_parts(text)) for text in cells.texts[:200])
        return lengths.most_common(1)[0][0] if lengths else 0

    def parse(self, raw: object) -> list[float] | None:
        parts = _parts(raw) if isinstance(raw, str) else raw
        if parts in ([], [""]):
            return None
        try:
            if isinstance(parts, list) and not any(isinstance(part, bool) for part in parts):
                numbers = [float(part) for part in parts]
                if len(numbers) <= LONGEST_VECTOR and all(abs(number) < LARGEST_NUMBER for number in numbers):
                    return numbers
        except (TypeError, ValueError):
            pass
        raise ValueError(f"must be a list of up to {LONGEST_VECTOR} finite numbers")

    def read(self, cells: Cells) -> Column | None:
        """A typed column needs no parsing, unless to name the row that is at fault."""
        if not hasattr(cells.values.type, "value_type"):
            return None
        column = cells.values.combine_chunks()
        lengths = np.asarray(column.value_lengths().drop_null())
        is_sound = ((lengths > 0) & (lengths <= LONGEST_VECTOR)).all()
        is_sound &= np.abs(np.asarray(column.flatten())).max(initial=0) < np.float64(LARGEST_NUMBER)
        return cells.values if is_sound else None

    def fit(self, field: Field, column: Column, trained: int) -> tuple[Field, list[str]]:
        # No label is read, so the items that are not in the log yet may shape it too.
        filled = np.flatnonzero(np.asarray(column.is_valid()))
        if not len(filled):
            return field, []
        vectors = _matrix(column.take(filled[:: len(filled) // FITTED_ROWS + 1]))
        centre = vectors.mean(0)
        variances, directions = np.linalg.eigh((vectors - centre).T @ (vectors - centre) / len(vectors))
        variances, directions = variances[::-1][:COMPONENTS], directions.T[::-1][:COMPONENTS]
        projection = np.vstack([centre, directions / np.sqrt(max(variances.sum(), 1e-30))])
        count = len(directions)
        return replace(field, size=count + 1, width=count, projection=projection.astype("<f4").tobytes()), []

    def encode(self, field: Field, value: list[float], vocabulary: Vocabulary) -> Weighted:
        if not field.projection:
            return [field.first_row], [1.0], False
        rows = range(field.first_row + 1, field.first_row + field.size)
        return list(rows), _weights(field, np.array(value)).tolist(), True

    def encode_column(self, field: Field, column: Column, vocabulary: Vocabulary) -> WeightedColumn:
        rows, weights = field.unknown(len(column))
        filled = np.flatnonzero(np.asarray(column.is_valid()))
        rows[filled] += np.arange(1, field.width + 1, dtype=np.int32)
        for start in range(0, len(filled), CHUNK_ROWS):
            chunk = filled[start : start + CHUNK_ROWS]
            weights[chunk] = _weights(field, _matrix(column.take(chunk)))
        return rows, weights
