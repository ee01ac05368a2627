"""What items are, as vectors. It needs no event, so it knows an item at once.

An item has a unit vector for its title and for each kind of feature, which is a projection of its
idf-weighted values. They lie side by side in one row.
"""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.engine.catalogue import Catalogue, Described, grown
from reelrank.engine.compiled import Doubles, Floats, Positions
from reelrank.engine.graphs import slots
from reelrank.engine.index import Index
from reelrank.engine.items import ranged_features
from reelrank.features.encoder import Encoded, Layout
from reelrank.features.kinds import KINDS
from reelrank.features.kinds.text import words

TITLE = "title"
# What the ranker tells apart.
ASPECTS = ("labels", "amounts", "title", "text")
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
    if not len(parts):
        return np.zeros((len(encoded), 0), np.float32)
    rows, weights = content_slots(
        layout, np.asarray(feed["rows"], np.int64), np.asarray(feed["weights"], np.float32), titles
    )
    vectors: Floats = (weights[:, None] @ np.asarray(fitted[files.CONTENT_PROJECTION], np.float32)[rows])[
        :, 0
    ]
    lengths = np.sqrt(np.square(vectors) @ (parts[:, None] == parts).astype(np.float32))
    vectors /= np.maximum(lengths, 1e-9)
    return vectors


def _overall_weights(parts: Sequence[str]) -> Floats:
    """Per column. What a thing is says more than its price or year, or than the words of its title."""
    weights = {
        part: _TITLE_SHARE if part == TITLE else _AMOUNT_SHARE if KINDS[part].ranged else 1.0
        for part in parts
    }
    return np.array([weights[part] / sum(weights.values()) for part in parts], np.float32)


def _aspect(part: str) -> int:
    if part != TITLE and KINDS[part].ranged:
        return ASPECTS.index("amounts")
    return ASPECTS.index("text" if part == "vector" else part if part in ASPECTS else "labels")


class Content:
    def __init__(self, directory: Path, manifest: Manifest, catalogue: Catalogue) -> None:
        self._layout = manifest.layout
        self._fitted, self.vectors = files.read_content(directory, manifest)
        parts = self._fitted[files.CONTENT_PARTS].tolist()
        self.overall = _overall_weights(parts)
        # A row for each part: its first column, the one after its last, and its place in `ASPECTS`.
        spans = (
            (parts.index(one), parts.index(one) + parts.count(one), _aspect(one))
            for one in dict.fromkeys(parts)
        )
        self.parts = np.array(list(spans), np.int64).reshape(-1, 3)
        ranged = [feature.name for feature in ranged_features(manifest.schema)[:1]]
        self._ranged = next((one for one in self._layout.item if one.name in ranged and one.knots), None)
        # The quantile of each item's first number or date, such as its price or year.
        numbers = files.read_array(directory, files.ITEM_NUMBERS)
        self.amounts = self._quantiles(numbers[:, 0] if ranged else np.zeros(len(numbers)))
        self.index = Index(self.vectors, 0, directory / files.CONTENT_INDEX)
        catalogue.tell(self._describe)

    def _quantiles(self, amounts: Doubles) -> Floats:
        knots = self._ranged.knots if self._ranged else (0.0,)
        quantiles = np.interp(amounts, knots, (np.arange(len(knots)) + 0.5) / len(knots))
        return np.asarray(np.nan_to_num(quantiles, nan=0.5), np.float32)

    def _describe(self, items: Described) -> None:
        self.vectors, self.amounts = grown(self.vectors, items.size), grown(self.amounts, items.size)
        self.vectors[items.positions] = content_vectors(
            self._layout, self._fitted, items.encoded, items.titles
        )
        if field := self._ranged:
            amount = KINDS[field.kind].amount
            found = [amount(one[field.name]) if field.name in one else np.nan for one in items.features]
            self.amounts[items.positions] = self._quantiles(np.array(found, float))
        self.index.follow(self.vectors, items.positions)
