"""What the user would choose next: the dot product of the two towers' vectors."""

from typing import ClassVar

from reelrank.engine.graphs import Floats
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Signal, Term
from reelrank.engine.signals.forms import Dot


class TwoTower(Signal):
    terms: ClassVar = {"two_tower": Term(prior=0.8)}
    indexed = True

    def scores(self, queries: Queries, weights: Floats) -> Dot:
        first, catalogue = self.manifest.graphs.fm_width, self.catalogue
        return Dot(queries.vectors[:, first:] * weights, catalogue.shares.vectors[: catalogue.size, first:])
