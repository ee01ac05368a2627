"""A bundle's items, and the changes to them since, ready to be searched and compared."""

import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from reelrank.bundle import files
from reelrank.features.schema import Feature
from reelrank.search import build
from reelrank.search.arrays import Floats, Positions, Rows
from reelrank.search.documents import Document, Item, document, fields_of, sentence
from reelrank.search.field_weights import FieldWeights, Spread, read_weights
from reelrank.search.index import Index, scratch_folder
from reelrank.search.likeness import Contents, Likeness
from reelrank.search.matching import Matches
from reelrank.search.meanings import Meanings, has_meanings
from reelrank.search.query import Reader
from reelrank.search.terms import Terms, Weighing
from reelrank.search.vectors import ARRAYS, Vectors
from reelrank.search.words import Language

MEANING = Feature("meaning", "item", "meaning")


class ItemSearch:
    """One thread changes it, and any may read it. The bundle's folder may be removed once it is open."""

    def __init__(
        self, directory: Path, features: Sequence[Feature], count: int, item_at: Callable[[int], Item]
    ) -> None:
        """The bundle has `count` items. `item_at` gives any item as it is at the time."""
        self._fields, self._item_at = fields_of(features), item_at
        self.meanings = Meanings(directory) if has_meanings(directory) else None
        with scratch_folder() as scratch:
            folder = scratch
            if summary := build.read_summary(directory):
                folder = directory
            else:
                summary = build.write_search(scratch, self._fields, list(map(item_at, range(count))))
            with tarfile.open(folder / build.INDEX) as tar:
                tar.extractall(scratch, filter="data")
            self._contents = self._opened(folder, Index(scratch), summary)
        self._knots, self._language = summary.knots, Language(summary.language)
        self._weighing = Weighing(self._fields, summary.mean_lengths, count)
        self._reader = Reader(self._contents.inverted, self._language)
        self.fields = self._contents.fields
        if (weights := read_weights(directory)) is None:
            spread = self.spread()
            weights = spread.weights(self.fields, spread.prior)
        self.weights = weights

    def _opened(self, folder: Path, index: Index, summary: build.Summary) -> Contents:
        fields = self._fields
        terms = Terms(files.read_array(folder, build.ENTRIES), files.read_array(folder, build.BOUNDS))
        ranks = {at: Rows(files.read_array(folder, build.field_file(at, "ranks"))) for at in summary.knots}
        vectors = {
            at: Vectors({array: files.read_array(folder, build.field_file(at, array)) for array in ARRAYS})
            for at, field in enumerate(fields)
            if field.kind == "vector"
        }
        if self.meanings:
            vectors[len(fields)], fields = self.meanings.vectors, [*fields, MEANING]
        return Contents(fields, index, terms, vectors, ranks)

    def put(self, position: int, item: Item, before: Item | None) -> None:
        """`before` is None for a new item. A change of price alone costs next to nothing."""
        contents, is_reworded = self._contents, before is None or before.title != item.title
        for at, field in enumerate(self._fields[1:], 1):
            value = item.features.get(field.name)
            if before and before.features.get(field.name) == value:
                continue
            if at in contents.ranks:
                contents.ranks[at].set(
                    position, build.ranks(self._knots[at], build.amounts(field, [item]))[0]
                )
            elif at in contents.vectors:
                contents.vectors[at].put(position, None if value is None else np.array(value))
            else:
                is_reworded = True
        if is_reworded:
            found = document(self._fields, self._language, item)
            contents.terms.put(position, self._weighing.of(found, contents.inverted.fitted_holders))
            contents.inverted.put(position, found)
            if self.meanings:
                self.meanings.put(position, sentence(self._fields, item))

    def matches(self, text: str) -> Matches:
        return Matches(text, self._reader, self._contents.inverted, self._contents.terms, self.meanings)

    def _document(self, position: int) -> Document:
        return document(self._fields, self._language, self._item_at(position))

    def by_field(self, seed: int, positions: Positions) -> Floats:
        return Likeness(
            self._contents, FieldWeights([], 0.0, 0.0), np.array([seed]), self._document
        ).by_field(positions)

    def spread(self) -> Spread:
        return Spread(self._weighing.items, self.by_field)

    def likeness(self, seeds: Positions) -> Likeness:
        """A seed that was changed a moment ago is encoded first."""
        if self.meanings:
            for position in seeds.tolist():
                self.meanings.finish(position)
        return Likeness(self._contents, self.weights, seeds, self._document)
