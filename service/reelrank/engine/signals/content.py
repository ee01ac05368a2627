"""How like the liked items an item is, by what it is. It needs no event, so it knows an item at once.

An item has a unit vector for its title and for each kind of feature, which is a projection of its
idf-weighted values. A term is the cosine with the user's likes, less that with their dislikes.
`content.sitting` is all parts together, and fades in the hours after the user's last event.
"""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.engine.catalogue import Catalogue, Described, grown
from reelrank.engine.graphs import Floats, Positions, slots
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Signal, Term
from reelrank.engine.signals.forms import Dot
from reelrank.features.encoder import Encoded, Layout
from reelrank.features.history import FIRST_ITEM
from reelrank.features.kinds import KINDS
from reelrank.features.kinds.text import words

TITLE = "title"
PARTS = (*KINDS, TITLE)
TITLE_ROWS, TITLE_WORDS = 2**14, 12
_TITLE_SHARE, _AMOUNT_SHARE = 0.15, 0.1


def content_slots(
    layout: Layout, rows: Positions, weights: Floats, titles: Sequence[str]
) -> tuple[Positions, Floats]:
    """From the item graph's input to rows of the projection: the features' rows, then the titles' words."""
    features, last = layout.item[0].first_row + layout.item[0].size, layout.item[-1]
    title_rows = np.zeros((len(titles), TITLE_WORDS), np.int64)
    title_weights = np.zeros(title_rows.shape, np.float32)
    for title, line, present in zip(titles, title_rows, title_weights, strict=True):
        # Years and sizes in a title say little about what a thing is.
        found = [word for word in dict.fromkeys(words(title)) if not word.isdigit()][:TITLE_WORDS]
        line[: len(found)], present[: len(found)] = [zlib.crc32(w.encode()) % TITLE_ROWS for w in found], 1
    title_rows += last.first_row + last.size
    return np.hstack([rows[:, 1:], title_rows]) - features, np.hstack([weights[:, 1:], title_weights])


def content_vectors(
    layout: Layout,
    fitted: Mapping[str, NDArray[np.generic]],
    encoded: Sequence[Encoded],
    titles: Sequence[str],
) -> Floats:
    """`fitted` has the projection, and the name of the part that each of its columns belongs to."""
    feed, parts = slots(encoded), fitted[files.CONTENT_PARTS]
    rows, weights = content_slots(
        layout, np.asarray(feed["rows"], np.int64), np.asarray(feed["weights"], np.float32), titles
    )
    vectors: Floats = (weights[:, None] @ np.asarray(fitted[files.CONTENT_PROJECTION], np.float32)[rows])[
        :, 0
    ]
    lengths = np.sqrt(np.square(vectors) @ (parts[:, None] == parts).astype(np.float32))
    vectors /= np.maximum(lengths, 1e-9)
    return vectors


def overall_weights(parts: Sequence[str]) -> Floats:
    """Per column. What a thing is says more than its price or year, or than the words of its title."""
    weights = {
        part: _TITLE_SHARE if part == TITLE else _AMOUNT_SHARE if KINDS[part].ranged else 1.0
        for part in parts
    }
    return np.array([weights[part] / sum(weights.values()) for part in parts], np.float32)


class Content(Signal):
    terms: ClassVar = {
        **{f"content.{part}": Term(prior=0.4) for part in PARTS},
        "content.sitting": Term(prior=0.0),
    }
    arrays = (files.CONTENT_PROJECTION, files.CONTENT_PARTS)
    indexed = True

    def __init__(self, directory: Path, manifest: Manifest, catalogue: Catalogue) -> None:
        super().__init__(directory, manifest, catalogue)
        self._fitted = {name: files.read_array(directory, name) for name in self.arrays}
        self._parts = np.array([PARTS.index(name) for name in self._fitted[files.CONTENT_PARTS]], int)
        self._overall = overall_weights(self._fitted[files.CONTENT_PARTS].tolist())
        self._vectors = files.read_array(directory, files.CONTENT_VECTORS)
        catalogue.tell(self._describe)

    def _describe(self, items: Described) -> None:
        found = content_vectors(self.manifest.layout, self._fitted, items.encoded, items.titles)
        self._vectors = grown(self._vectors, items.size)
        self._vectors[items.positions] = found

    def scores(self, queries: Queries, weights: Floats) -> Dot:
        table = self._vectors[: self.catalogue.size]
        seeds = table.take(queries.seeds - FIRST_ITEM, axis=0, mode="clip")
        by_column = weights.take(self._parts, axis=1) + weights[:, -1:] * queries.in_sitting * self._overall
        return Dot((queries.seed_weights[:, None] @ seeds)[:, 0] * by_column, table)
