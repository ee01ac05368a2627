"""Write the files from which items are searched. They follow from the items alone, so can be made again."""

import tarfile
from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.features.kinds import KINDS
from reelrank.features.schema import Feature
from reelrank.search import index
from reelrank.search.documents import Document, Item, document, sentence
from reelrank.search.terms import COUNTED, ENTRY, Weighing, counted
from reelrank.search.vectors import quantised, vector_arrays
from reelrank.search.words import Language, language_of

# Raise it whenever the same items would give other files, or tantivy could not read the old ones.
FORMAT_VERSION = 1
SUMMARY, INDEX, ENTRIES, BOUNDS = "search.json", "search_index.tar", "search_terms.npy", "search_bounds.npy"
_SAMPLED, _CHUNK, _KNOTS = 300, 8192, 100


class Summary(msgspec.Struct):
    format_version: int
    language: str = "english"
    mean_lengths: list[float] = []
    # By the number of a field that holds amounts: their quantiles.
    knots: dict[int, list[float]] = {}


def field_file(field: int, array: str) -> str:
    return f"search_{field}_{array}.npy"


def read_summary(folder: Path) -> Summary | None:
    """None unless the folder's files are of today's format."""
    if not (folder / SUMMARY).exists():
        return None
    found = msgspec.json.decode((folder / SUMMARY).read_bytes())
    return (
        msgspec.convert(found, Summary, str_keys=True) if found["format_version"] == FORMAT_VERSION else None
    )


def amounts(field: Feature, items: Sequence[Item]) -> NDArray[np.float64]:
    amount = KINDS[field.kind].amount
    return np.array(
        [amount(item.features[field.name]) if field.name in item.features else np.nan for item in items]
    )


def ranks(knots: Sequence[float], values: NDArray[np.float64]) -> NDArray[np.float32]:
    middles = (np.searchsorted(knots, values, "left") + np.searchsorted(knots, values, "right")) / 2
    return np.where(np.isnan(values), 0, 1 + middles / max(len(knots), 1)).astype(np.float32)


class _Counts:
    """What the documents hold, noted as they pass on their way to the index."""

    def __init__(self, fields: Sequence[Feature]) -> None:
        self._fields, self._terms, self._bounds = fields, bytearray(), [0]
        self.spellings, self._holders = Counter[str](), Counter[int]()
        self._words, self._filled = [0] * len(fields), [0] * len(fields)

    def noted(self, one: Document) -> Document:
        terms = counted(one)
        self._terms += terms.tobytes()
        self._bounds.append(self._bounds[-1] + len(terms))
        self._holders.update(set(terms["term"].tolist()))
        self.spellings.update(filterfalse(str.isdigit, one.spellings))
        for field, stems in one.stems.items():
            self._words[field] += stems.total()
            self._filled[field] += bool(stems)
        return one

    @property
    def mean_lengths(self) -> list[float]:
        return [words / max(filled, 1) for words, filled in zip(self._words, self._filled, strict=True)]

    def arrays(self) -> dict[str, NDArray[Any]]:
        terms, bounds = np.frombuffer(self._terms, COUNTED), np.array(self._bounds)
        weighing, entries = (
            Weighing(self._fields, self.mean_lengths, len(bounds) - 1),
            np.empty(len(terms), ENTRY),
        )
        for start in range(0, weighing.items, _CHUNK):
            edges = bounds[start : start + _CHUNK + 1]
            part, owners = slice(edges[0], edges[-1]), np.arange(len(edges) - 1).repeat(np.diff(edges))
            holders = np.fromiter(map(self._holders.get, terms["term"][part].tolist()), np.int64)
            entries[part] = weighing.entries(terms[part], owners, holders)
        return {ENTRIES: entries, BOUNDS: bounds}


def _vector_arrays(field: Feature, items: Sequence[Item]) -> dict[str, NDArray[Any]]:
    numbers = np.zeros((len(items), field.length), np.int8)
    for row, item in zip(numbers, items, strict=True):
        if field.name in item.features:
            row[:] = quantised(np.array(item.features[field.name]))
    return vector_arrays(numbers)


def write_search(folder: Path, fields: Sequence[Feature], items: Sequence[Item]) -> Summary:
    """`items` go by catalogue position."""
    name = language_of(sentence(fields, item) for item in items[:: len(items) // _SAMPLED + 1])
    language, counts = Language(name), _Counts(fields)
    # A bundle is one flat folder, and tantivy needs folders of its own.
    with index.scratch_folder(folder) as scratch, tarfile.open(folder / INDEX, "w") as tar:
        index.write_items(scratch, (counts.noted(document(fields, language, item)) for item in items))
        spellings = counts.spellings
        index.write_spellings(scratch, sorted(spellings, key=lambda word: (-spellings[word], word)))
        tar.add(scratch, ".")
    summary, arrays = Summary(FORMAT_VERSION, name, counts.mean_lengths), counts.arrays()
    for number, field in enumerate(fields):
        if field.kind == "vector":
            arrays |= {field_file(number, key): one for key, one in _vector_arrays(field, items).items()}
        elif field.kind in KINDS and KINDS[field.kind].ranged:
            values = amounts(field, items)
            filled = np.sort(values[~np.isnan(values)])
            summary.knots[number] = filled[:: len(filled) // _KNOTS + 1].tolist()
            arrays[field_file(number, "ranks")] = ranks(summary.knots[number], values)
    files.write_arrays(folder, arrays)
    (folder / SUMMARY).write_bytes(msgspec.json.encode(summary))
    return summary
