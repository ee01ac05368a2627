"""Each item's terms with their weights, so that any item can be scored against a query or another item."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reelrank.features.schema import Feature
from reelrank.search.arrays import Positions
from reelrank.search.documents import LABEL_KINDS, Document

# `term` is a checksum. `strength` is what a query's word earns by finding it, in 1/100. `weight` is its
# part in the field's unit tf-idf vector, in 1/255.
ENTRY = np.dtype([("term", "<u4"), ("field", "<u2"), ("strength", "u1"), ("weight", "u1")])
STRENGTH_UNIT, WEIGHT_UNIT = 100, 255
# BM25's k1: how slowly repeats of a word stop counting.
_SATURATION = 1.2
# By kind of field: the strength of one use in a field of average length, and BM25's b.
_STRENGTHS = {"title": (1.0, 0.2), "text": (0.75, 0.3), "categorical": (1.1, 0.0), "list": (1.1, 0.0)}
# That of a word in 1 text of 150. Rarer words are mostly names, which say no more about the subject.
_RAREST = 5.0
# A term as it is first counted. A label has no uses, since a query cannot name it.
COUNTED = np.dtype([("term", "<u4"), ("field", "<u2"), ("uses", "<u2")])


def checksum(term: str) -> int:
    return zlib.crc32(term.encode())


def rarity(holders: Any, count: int) -> Any:
    """BM25's inverse document frequency."""
    return np.log((count + 1) / (holders + 0.5))


def counted(document: Document) -> NDArray[np.void]:
    found = [(checksum(t), field, uses) for field, own in document.stems.items() for t, uses in own.items()]
    found += [(checksum(term), field, 0) for field, own in document.labels.items() for term in own]
    return np.array(found, COUNTED)


class Weighing(NamedTuple):
    fields: Sequence[Feature]
    # Per field, in words, over the items that have any.
    mean_lengths: Sequence[float]
    items: int

    def entries(self, terms: NDArray[np.void], owners: Positions, holders: Positions) -> NDArray[np.void]:
        """`owners` numbers each term's item, and `holders` says how many items have that term."""
        field, uses = terms["field"], terms["uses"].astype(np.float64)
        kinds, group = [one.kind for one in self.fields], owners * len(self.fields) + field
        is_text, is_label = np.isin(kinds, "text")[field], np.isin(kinds, LABEL_KINDS)[field]
        mean_length = np.maximum(self.mean_lengths, 1)[field]

        once, by_length = np.array([_STRENGTHS.get(kind, (0, 0)) for kind in kinds])[field].T
        damping = _SATURATION * (1 - by_length + by_length * np.bincount(group, uses)[group] / mean_length)
        times = np.where(is_text, uses, uses > 0)
        strength = once * times * (_SATURATION + 1) / (times + damping)

        rarities = np.minimum(rarity(holders, self.items), np.where(is_text, _RAREST, np.inf))
        weight = rarities * np.where(is_label, uses == 0, 1 + np.log(np.maximum(uses, 1)))
        squares = np.bincount(group, np.square(weight))[group]
        # Pivoted normalisation (Singhal et al., 1996), or one shared word would make two short texts alike.
        squares = np.where(is_text, (squares + mean_length * _RAREST**2) / 2, squares)

        entries = np.empty(len(terms), ENTRY)
        entries["term"], entries["field"] = terms["term"], field
        entries["strength"] = np.rint(STRENGTH_UNIT * strength)
        entries["weight"] = np.rint(WEIGHT_UNIT * np.minimum(1, weight / np.sqrt(np.maximum(squares, 1e-9))))
        return entries

    def of(self, document: Document, holders: Callable[[str], int]) -> NDArray[np.void]:
        terms, by_checksum = counted(document), {checksum(one): holders(one) for one in document.terms()}
        held = np.array([by_checksum[term] for term in terms["term"].tolist()], np.int64)
        return self.entries(terms, np.zeros(len(terms), np.int64), held)


class Found(NamedTuple):
    """Entries that have a wanted term, which of the items each belongs to, and which term it has."""

    entries: NDArray[np.void]
    owners: Positions
    wanted: Positions


class Terms:
    def __init__(self, entries: NDArray[np.void], bounds: Positions) -> None:
        """Item n's entries are those from `bounds[n]` up to `bounds[n + 1]`."""
        self._bytes, self._bounds = entries.view(np.uint8).data, bounds
        self._changed: dict[int, bytes] = {}

    def put(self, position: int, entries: NDArray[np.void]) -> None:
        self._changed[position] = entries.tobytes()

    def of(self, positions: Positions) -> tuple[NDArray[np.void], Positions]:
        """The items' entries in one array, and where each item's end."""
        starts, ends = (self._bounds.take(positions + step, mode="clip") * ENTRY.itemsize for step in (0, 1))
        parts = [
            self._changed.get(position, self._bytes[start:end])
            for position, start, end in zip(positions.tolist(), starts.tolist(), ends.tolist(), strict=True)
        ]
        sizes = np.fromiter(map(len, parts), np.int64, len(parts))
        return np.frombuffer(b"".join(parts), ENTRY), sizes.cumsum() // ENTRY.itemsize

    def find(self, positions: Positions, wanted: NDArray[np.uint32]) -> Found:
        """`wanted` is sorted, and has no repeats."""
        entries, ends = self.of(positions)
        # A table of the checksums' low halves spares nearly all entries the slower search.
        is_possible = np.zeros(2**16, bool)
        is_possible[wanted.astype(np.uint16)] = True
        at = np.flatnonzero(is_possible.take(entries["term"].astype(np.uint16)))
        which = wanted.searchsorted(entries["term"][at])
        is_wanted = wanted.take(which, mode="clip") == entries["term"][at]
        at = at[is_wanted]
        return Found(entries[at], ends.searchsorted(at, side="right"), which[is_wanted])
