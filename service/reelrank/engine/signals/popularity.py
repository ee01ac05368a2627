"""log(1 + likes)."""

from typing import ClassVar

from reelrank.engine.graphs import Floats
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Signal, Term
from reelrank.engine.signals.forms import Dot


class Popularity(Signal):
    # It may temper the other signals, but not lift the obscure items that no shortlist holds.
    terms: ClassVar = {"popularity": Term(prior=0.2, lowest=-0.25)}
    indexed = True
    cause = "popularity"

    def scores(self, queries: Queries, weights: Floats) -> Dot:
        return Dot(weights, self.catalogue.popularity[: self.catalogue.size, None])
