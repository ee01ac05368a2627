"""What comes next, by ridge regression from the whole window (EASE)."""

from typing import ClassVar

from reelrank.bundle import files
from reelrank.engine.graphs import Floats
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Term
from reelrank.engine.signals.forms import Scores
from reelrank.engine.signals.item_to_item import ItemToItem


class Neighbours(ItemToItem):
    terms: ClassVar = {"neighbours": Term(prior=3.0, precision=0.03)}
    arrays = files.NEIGHBOURS, files.NEIGHBOUR_WEIGHTS

    def scores(self, queries: Queries, weights: Floats) -> Scores:
        return self.votes(queries.window, queries.history_weights * weights)
