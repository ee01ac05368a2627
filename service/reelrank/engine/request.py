"""One ranking's question, in the forms that sources and features read."""

from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.digests import digest, user_key
from reelrank.engine.compiled import Positions, kernel
from reelrank.engine.engine import Engine
from reelrank.engine.options import RankOptions
from reelrank.engine.query import Query, QueryContext
from reelrank.engine.state.changes import MOST_ENTRIES
from reelrank.engine.state.counts import traffic
from reelrank.engine.window import Entries
from reelrank.features.encoder import Vocabulary

_Result = TypeVar("_Result")

# The distinct items that describe a request: its seeds, or else the user's last few, and then earlier ones.
# `long` and `short` weigh an item for the user's taste and for what comes next. Each adds up to 1.
PROFILE = np.dtype(
    [("time", "f8"), ("item", "i4"), ("liking", "f4"), ("long", "f4"), ("short", "f4"), ("is_last", "?")],
    align=True,
)
_PROFILE_ITEMS, _LAST_ITEMS, _MOST_SEEDS = 32, 5, 16
# For `short`, what is left of an item's weight after each later moment.
_FADING = 0.55


@kernel
def _profile(entries: Entries, seeds: Positions, stranger: int, now: float) -> Records:
    profile, count, moments = np.zeros(len(seeds) + _PROFILE_ITEMS, PROFILE), 0, 0
    for seed in seeds:
        own, count = profile[count], count + 1
        own["time"], own["item"], own["liking"], own["long"], own["short"] = now, seed, 1, 2, 1
    for at in range(len(entries.positions) - 1, -1, -1):
        item, liking, known = entries.positions[at], entries.actions[at]["liking"], 0
        while known < count and profile[known]["item"] != item:
            known += 1
        if known < count and profile[known]["liking"] > 0:
            # The latest verdict stands, but a view after a purchase takes nothing back.
            profile[known]["liking"] = max(profile[known]["liking"], liking)
        if known < count or item == stranger:
            continue
        if count == len(profile):
            break
        moments += count > 0 and entries.times[at] != profile[count - 1]["time"]
        own = profile[count]
        own["time"], own["item"], own["liking"] = entries.times[at], item, liking
        own["long"] = 1 / (1 + 2 * count / _PROFILE_ITEMS)
        own["short"] = _FADING**moments if count < _LAST_ITEMS and not len(seeds) else 0
        own["is_last"], count = moments == 0, count + 1
    long, short = 1e-9, 1e-9
    for own in profile:
        long, short = long + own["long"], short + own["short"]
    for own in profile:
        own["long"], own["short"] = own["long"] / long, own["short"] / short
    return profile[:count]


class Request:
    """`vector`, `hidden` and `pull` are the query graph's outputs, and `window` the items that it read."""

    def __init__(
        self, engine: Engine, query: Query, options: RankOptions, outputs: Sequence[np.ndarray]
    ) -> None:
        self.engine, self.query, self.context, self.options = engine, query, query.context, options
        self.vector, self.hidden, self.pull, self.window = outputs
        catalogue, self.now = engine.catalogue, float(self.context.time)
        self.user = 0 if self.context.user_id is None else user_key(digest(self.context.user_id))
        self.entries = query.entries
        self.seeds = catalogue.known_positions(list(dict.fromkeys(options.seeds))) if options.seeds else _NONE
        self.profile = _profile(self.entries, self.seeds[-_MOST_SEEDS:], catalogue.stranger, self.now)
        self.traffic = traffic(catalogue.state.taken.tables.totals, catalogue.state.usual, self.now)
        self._found: dict[object, object] = {}

    def share(self, find: Callable[["Request"], object], others: Sequence["Request"]) -> None:
        """With requests that would find the same."""
        for other in others:
            other._found[find] = self.once(find)

    def once(self, find: Callable[["Request"], _Result]) -> _Result:
        """For what both a source and a feature need."""
        if find not in self._found:
            self._found[find] = find(self)
        return cast(_Result, self._found[find])


_NONE = np.empty(0, np.int64)


def requests_of(
    engine: Engine, jobs: Sequence[tuple[QueryContext, RankOptions]], vocabulary: Vocabulary | None = None
) -> list[Request]:
    """With one run of the query graph."""
    entries = MOST_ENTRIES if engine.manifest.is_full_of_repeats else 2 * _PROFILE_ITEMS
    queries = [engine.query(context, vocabulary, entries) for context, _ in jobs]
    feed = engine.feed(queries)
    outputs = zip(
        *engine.model.query_graph.run(["vector", "hidden", "pull"], feed), feed["window"], strict=True
    )
    return [
        Request(engine, query, job[1], own) for query, job, own in zip(queries, jobs, outputs, strict=True)
    ]
