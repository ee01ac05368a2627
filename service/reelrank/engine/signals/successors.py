"""What others chose just after the user's last few items."""

from typing import ClassVar

import numpy as np

from reelrank.bundle import files
from reelrank.engine.graphs import Floats
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Term
from reelrank.engine.signals.forms import Scores
from reelrank.engine.signals.item_to_item import ItemToItem

_FADING = np.exp2(-np.arange(6) / 2).astype(np.float32)


class Successors(ItemToItem):
    terms: ClassVar = {
        "successors.ever": Term(prior=1.0, precision=0.03),
        "successors.sitting": Term(prior=1.0, precision=0.03),
    }
    arrays = files.SUCCESSORS, files.SUCCESSOR_WEIGHTS

    def scores(self, queries: Queries, weights: Floats) -> Scores:
        newest = queries.window[:, : len(_FADING)]
        weight = weights[:, :1] + weights[:, 1:] * queries.in_sitting
        return self.votes(newest, weight * _FADING[: newest.shape[1]])
