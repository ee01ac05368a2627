"""What a signal is."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from reelrank.bundle.manifest import Manifest
from reelrank.engine.catalogue import Catalogue
from reelrank.engine.graphs import Floats
from reelrank.engine.query import Queries
from reelrank.engine.signals.forms import Scores

Cause = Literal["history", "trend", "repeat", "basket", "similar", "new", "popularity"]


class Term(NamedTuple):
    """How training treats a term's weight: where it starts, how firmly, and how low it may go."""

    prior: float
    precision: float = 1.0
    lowest: float = 0.0


class Signal(ABC):
    """Some terms of the score. Serving, training, evaluation and explanations all read them from `scores`."""

    terms: ClassVar[dict[str, Term]]
    # Whether `scores` gives a `Dot` whose table stays as it was fitted, so that an index can hold it.
    indexed: ClassVar[bool] = False
    # The arrays that it needs of a fit. Where a fit leaves one out, the blend goes without the signal.
    arrays: ClassVar[tuple[str, ...]] = ()
    # What an explanation says when this signal lifts an item most.
    cause: ClassVar[Cause] = "history"

    def __init__(self, directory: Path, manifest: Manifest, catalogue: Catalogue) -> None:
        self.manifest, self.catalogue = manifest, catalogue

    @abstractmethod
    def scores(self, queries: Queries, weights: Floats) -> Scores | None:
        """The terms' sum under `weights`, which are [queries, terms]. None if it is 0 for every item."""
