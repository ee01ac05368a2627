"""Rankings' questions, in the forms that sources and features read.

A call into NumPy, a kernel or a graph costs more than one request's arithmetic. So requests that arrive
together form a batch, and what every request needs is done for the whole batch at once.
"""

from collections.abc import Callable, Sequence
from typing import Self, TypeVar, cast

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.digests import digest, user_key
from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.engine import Engine
from reelrank.engine.options import RankOptions
from reelrank.engine.query import Query, QueryContext
from reelrank.engine.state import profile
from reelrank.engine.state.changes import MOST_ENTRIES
from reelrank.engine.window import Entries
from reelrank.features.encoder import Vocabulary

_Result = TypeVar("_Result")
_NO_SEEDS = np.empty(0, np.int64)


class _Remembering:
    _found: dict[object, object]

    def once(self, find: Callable[[Self], _Result]) -> _Result:
        """For what both a source and a feature need."""
        if find not in self._found:
            self._found[find] = find(self)
        return cast(_Result, self._found[find])


class Batch(_Remembering):
    """Each array has a row per request. `outputs` are the query graph's, and the window that it read."""

    def __init__(self, engine: Engine, entries: Entries, outputs: Sequence[np.ndarray]) -> None:
        self.engine, self.entries, self.outputs, self._found = engine, entries, outputs, {}
        self.vectors, self.hidden, self.pull, self.window = outputs
        self.profiles, self.items = profile.blank(len(self.vectors))

    def requests(self, queries: Sequence[Query], options: Sequence[RankOptions]) -> list["Request"]:
        requests = [Request(self, row, *pair) for row, pair in enumerate(zip(queries, options, strict=True))]
        catalogue, profiles = self.engine.catalogue, self.profiles
        profiles["user"], profiles["now"] = [one.user for one in requests], [one.now for one in requests]
        # A server reads only the newest part of a long history, so no length counts as more than that.
        lengths = [min(len(one.context.history.items), MOST_ENTRIES) for one in requests]
        profiles["length"], seeds = lengths, _NO_SEEDS
        if any(one.options.seeds for one in requests):
            newest = [one.seeds[-profile.MOST_SEEDS :] for one in requests]
            profiles["seeds"], seeds = list(map(len, newest)), np.concatenate(newest)
        totals, usual = catalogue.state.taken.tables.totals, catalogue.state.usual
        profile.describe(profiles, self.items, self.entries, seeds, catalogue.stranger, totals, usual)
        return requests


class Request(_Remembering):
    def __init__(self, batch: Batch, row: int, query: Query, options: RankOptions) -> None:
        self.batch, self.row, self.engine, self._found = batch, row, batch.engine, {}
        self.query, self.context, self.options, self.now = (
            query,
            query.context,
            options,
            float(query.context.time),
        )
        self.user = 0 if self.context.user_id is None else user_key(digest(self.context.user_id))
        self.seeds = (
            self.engine.catalogue.known_positions(list(dict.fromkeys(options.seeds)))
            if options.seeds
            else _NO_SEEDS
        )

    @property
    def profile(self) -> Records:
        return self.batch.items[self.row, : self.batch.profiles[self.row]["size"]]

    @property
    def vector(self) -> Floats:
        return cast(Floats, self.batch.vectors[self.row])

    @property
    def had(self) -> Positions:
        """The items of the history's newest entries."""
        positions, _, _, bounds = self.batch.entries
        return positions[bounds[self.row] : bounds[self.row + 1]]

    def share(self, find: Callable[["Request"], object], others: Sequence["Request"]) -> None:
        """With requests that would find the same."""
        for other in others:
            other._found[find] = self.once(find)


def requests_of(
    engine: Engine, jobs: Sequence[tuple[QueryContext, RankOptions]], vocabulary: Vocabulary | None = None
) -> list[Request]:
    queries = [engine.query(context, vocabulary) for context, _ in jobs]
    count = MOST_ENTRIES if engine.manifest.is_full_of_repeats else 2 * profile.ITEMS
    entries = engine.histories.entries([context.history for context, _ in jobs], count)
    feed = engine.feed(queries, entries)
    outputs = *engine.model.query_graph.run(["vector", "hidden", "pull"], feed), feed["window"]
    return Batch(engine, entries, outputs).requests(queries, [options for _, options in jobs])


def asked_again(lone: Request, options: RankOptions) -> Request:
    """With other seeds, and without another run of the query graph. `lone` is alone in its batch."""
    return Batch(lone.engine, lone.batch.entries, lone.batch.outputs).requests([lone.query], [options])[0]
