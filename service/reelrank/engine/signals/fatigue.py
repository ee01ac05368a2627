"""How much less likely a like is, now that the user has been shown the item in vain, as of the fit.

What a user likes leaves their list and what they pass over stays, so without this the list fills with the
model's mistakes.
"""

from pathlib import Path
from typing import ClassVar

import numpy as np

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.engine.catalogue import Catalogue
from reelrank.engine.graphs import Floats
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Signal, Term
from reelrank.engine.signals.forms import Votes


class Fatigue(Signal):
    # Its size is measured on impressions. Likes alone would say that to have been shown is good for an item.
    terms: ClassVar = {"fatigue": Term(prior=1.0, precision=1e4, lowest=1.0)}
    arrays = (files.PASSED_OVER, files.PASSED_OVER_BOUNDS)

    def __init__(self, directory: Path, manifest: Manifest, catalogue: Catalogue) -> None:
        super().__init__(directory, manifest, catalogue)
        self._passed_over, self._bounds = (files.read_array(directory, name) for name in self.arrays)

    def scores(self, queries: Queries, weights: Floats) -> Votes:
        starts, ends = self._bounds[queries.users + 1], self._bounds[queries.users + 2]
        places = starts[:, None] + np.arange((ends - starts).max())
        own = self._passed_over.take(places, mode="clip")
        return Votes(own["item"], own["score"] * (places < ends[:, None]) * weights, self.catalogue.size)
