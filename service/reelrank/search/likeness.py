"""How alike items are by what they are. Each field gives a cosine, and the likeness is their weighted sum."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reelrank.features.schema import Feature
from reelrank.search import index as queries
from reelrank.search.arrays import Floats, Mask, Positions, Rows, largest
from reelrank.search.documents import Document
from reelrank.search.field_weights import FieldWeights
from reelrank.search.index import Index
from reelrank.search.terms import WEIGHT_UNIT, Terms, checksum
from reelrank.search.vectors import Vectors

# The index is asked for the seeds' weightiest terms only, and their common ones cost it most.
_TERMS_SOUGHT = 24
_CODES_TRIED = 4
# Two amounts are alike in part if fewer than this share of the items lie between them.
_NEAR_AMOUNTS = 0.25


class Contents(NamedTuple):
    """The mappings go by the number of a field. The encoder's vectors are the last field."""

    fields: Sequence[Feature]
    inverted: Index
    terms: Terms
    vectors: Mapping[int, Vectors]
    # An item's place among all items' amounts, from 1 up to 2. 0 is a missing amount.
    ranks: Mapping[int, Rows]


class Likeness:
    """To the mean of some seeds."""

    def __init__(
        self, contents: Contents, weights: FieldWeights, seeds: Positions, document: Callable[[int], Document]
    ) -> None:
        self._contents, self._seeds, self._document = contents, seeds, document
        self._weights, self._baseline = np.array(weights.by_field, np.float32), weights.baseline
        entries, _ = contents.terms.of(seeds)
        self._terms, which = np.unique(entries["term"], return_inverse=True)
        self._profile = np.zeros((len(self._terms), len(contents.fields)), np.float32)
        np.add.at(self._profile, (which, entries["field"]), entries["weight"] / (WEIGHT_UNIT * len(seeds)))
        self._directions = {
            field: one.directions(seeds).mean(axis=0) for field, one in contents.vectors.items()
        }

    def by_field(self, positions: Positions) -> Floats:
        """[items, fields]. 0 where either item lacks the field."""
        contents = self._contents
        cosines = np.zeros((len(positions), len(contents.fields)), np.float32)
        entries, owners, which = contents.terms.find(positions, self._terms)
        products = self._profile[which, entries["field"]] * entries["weight"] / WEIGHT_UNIT
        np.add.at(cosines, (owners, entries["field"]), products)
        for field, direction in self._directions.items():
            cosines[:, field] = contents.vectors[field].cosines(direction, positions)
        for field, ranks in contents.ranks.items():
            own, seeds = ranks.take(positions)[:, None], ranks.take(self._seeds)
            cosines[:, field] = ((1 - np.abs(own - seeds) / _NEAR_AMOUNTS).clip(min=0) * (seeds > 0)).mean(
                axis=1
            )
        return cosines

    def scores(self, positions: Positions) -> Floats:
        """0 is as alike as two random items, and 1 as the nearest of a hundred."""
        return self.by_field(positions) @ self._weights - self._baseline

    def nearest(self, count: int, allowed: Mask) -> tuple[Positions, Floats]:
        """The most alike of the allowed items, best first, and their scores."""
        contents, by_term = self._contents, self._profile @ self._weights
        weights = dict(zip(self._terms.tolist(), by_term.tolist(), strict=True))
        terms = {
            term: weights.get(checksum(term), 0)
            for at in self._seeds.tolist()
            for term in self._document(at).terms()
        }
        sought = sorted(filter(terms.get, terms), key=lambda term: (-terms[term], term))[:_TERMS_SOUGHT]
        found = [
            contents.inverted.best(queries.any_term({one: terms[one] for one in sought}), 2 * count, allowed)[
                0
            ]
        ]
        for field, direction in self._directions.items():
            if direction.any():
                near = contents.vectors[field].near(direction, _CODES_TRIED * count, allowed)
                found.append(near[largest(contents.vectors[field].cosines(direction, near), count)])
        positions = np.unique(np.concatenate(found))
        best = largest(scores := self.scores(positions), count)
        return positions[best], scores[best]
