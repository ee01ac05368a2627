"""The benefit of the doubt for an item that was added after the fit.

The two-tower model rightly expects little of an item that nobody has chosen, so it would never get a first
click. Here it borrows the vector of the established items that are most like it in content, until it is no
longer new, has been shown in vain, or has likes of its own to trend by.
"""

from pathlib import Path
from typing import ClassVar

import numpy as np

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.engine.catalogue import Catalogue, Described
from reelrank.engine.counts import FEW_CHANCES, HALF_LIVES, decay
from reelrank.engine.graphs import Floats, Positions
from reelrank.engine.query import Queries
from reelrank.engine.signals.base import Signal, Term
from reelrank.engine.signals.content import Content, content_vectors, overall_weights
from reelrank.engine.signals.forms import Votes
from reelrank.engine.signals.trending import LEAST_WEIGHT, lifts

# Only the newest are helped, which bounds both the cost and a flood of untried items.
MOST_HELPED = 256
_ESTABLISHED, _LOOKALIKES = 2000, 5
_POPULARITY_SHARE = 0.05
_RATE = np.array([1 / HALF_LIVES["4d"]], np.float32)


class Lookalikes(Signal):
    # A log holds no item that has had no event, so this weight cannot be learned.
    terms: ClassVar = {"lookalikes": Term(prior=1.0)}
    arrays = Content.arrays
    cause = "new"

    def __init__(self, directory: Path, manifest: Manifest, catalogue: Catalogue) -> None:
        super().__init__(directory, manifest, catalogue)
        self._fitted = {name: files.read_array(directory, name) for name in self.arrays}
        established = files.read_array(directory, files.CONTENT_VECTORS)[
            : min(_ESTABLISHED, catalogue.stranger)
        ]
        self._established = established * overall_weights(self._fitted[files.CONTENT_PARTS].tolist())
        # Positions, and the vector that each borrows. They are replaced together, as other threads read them.
        self._helped: tuple[Positions, Floats] = np.empty(0, np.int64), self._vectors(np.empty(0, np.int64))
        catalogue.tell(self._describe)

    def _vectors(self, positions: Positions) -> Floats:
        return self.catalogue.shares.vectors[positions, self.manifest.graphs.fm_width :]

    def _describe(self, items: Described) -> None:
        added = np.flatnonzero(items.positions > self.catalogue.stranger)[-MOST_HELPED:]
        if not len(added):
            return
        encoded, titles = ([column[at] for at in added] for column in (items.encoded, items.titles))
        likeness = content_vectors(self.manifest.layout, self._fitted, encoded, titles) @ self._established.T
        # Of equally alike items, the more popular.
        keys = likeness + _POPULARITY_SHARE * self.catalogue.popularity[: likeness.shape[1]]
        nearest = (-keys).argsort(axis=1)[:, :_LOOKALIKES]
        trust = np.take_along_axis(likeness, nearest, 1).mean(axis=1, keepdims=True).clip(0, 1)
        own = self._vectors(items.positions[added])
        borrowed = own + trust * (self._vectors(nearest).mean(axis=1) - own)
        positions = np.append(items.positions[added], self._helped[0])
        kept = np.unique(positions, return_index=True)[1][-MOST_HELPED:]
        self._helped = positions[kept], np.vstack([borrowed, self._helped[1]])[kept]

    def scores(self, queries: Queries, weights: Floats) -> Votes | None:
        positions, borrowed = self._helped
        if not len(positions):
            return None
        records = self.catalogue.counts.records.take(positions, mode="clip")
        likes = records["likes"][:, -1]
        in_vain = np.maximum(records["chances"] - likes, 0)
        newness = decay(queries.times[:, None] - records["born"], _RATE)[..., 0]
        doubt = newness * np.exp2(-4 * in_vain / FEW_CHANCES)
        query_vectors = queries.vectors[:, self.manifest.graphs.fm_width :]
        own = query_vectors @ self._vectors(positions).T
        help_given = query_vectors @ borrowed.T - own
        # Likes take over as fast as the least trend rises, so that a first click never lowers an item.
        help_given -= LEAST_WEIGHT * lifts(self.catalogue, positions, likes[:, None])[:, 0]
        help_given = help_given.clip(0) * doubt
        # The nth best has an nth of the odds, or a batch of new items would fill every list.
        places = (-(own + help_given)).argsort().argsort()
        votes = (help_given - np.log1p(places, dtype=np.float32)).clip(0) * weights
        return Votes(np.broadcast_to(positions, votes.shape), votes, self.catalogue.size)
