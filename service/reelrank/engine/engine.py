"""One loaded version. It needs no store, so evaluation runs on the very code that serves."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec import Struct

from reelrank.bundle import files
from reelrank.bundle.tables import Tables, UserRecord
from reelrank.engine.blend import Signals
from reelrank.engine.catalogue import Catalogue
from reelrank.engine.counts import FEW_CHANCES, HOUR, decay
from reelrank.engine.graphs import Floats, Model, Positions, Provider, slots
from reelrank.engine.index import Index
from reelrank.engine.items import item_shares, item_values
from reelrank.engine.query import Instance, Overrides, Queries, Query, QueryContext, query_context
from reelrank.engine.signals.click import probabilities
from reelrank.events import likings, stand_in_ratings
from reelrank.features.changes import RecentEvent
from reelrank.features.encoder import Encoded, Vocabulary, encode, tokens
from reelrank.features.history import FIRST_ITEM, UNKNOWN_ITEM, History
from reelrank.features.schema import Value

# Rows per run of the graphs: it bounds their working memory, which onnxruntime never gives back.
_CHUNK = 256
_EXAMPLES = 50
_SPARE_BYTES = 4 * 2**20
# The newest entries of a history that other items are likened to.
_SEEDS = 16
_SITTING_RATE = np.array([1 / (2 * HOUR)], np.float32)


class Prediction(Struct, gc=False):
    probability: float
    rating: float | None
    unknown: list[str]


class Engine:
    """Where a method takes a `vocabulary`, leaving it out reads the bundle's own."""

    def __init__(self, directory: Path, provider: Provider = "cpu", threads: int = 1) -> None:
        # Freeing one large block makes glibc keep that much at hand, and spares each batch its page faults.
        np.empty(_SPARE_BYTES, np.uint8)
        self.manifest = files.read_manifest(directory)
        self.version = self.manifest.version
        self.schema = self.manifest.schema
        self.layout = self.manifest.layout
        self._stand_ins = stand_in_ratings(self.schema, self.layout.click_rating)
        self.model = Model(directory, provider, threads)
        self.tables = Tables(directory)
        self.catalogue = Catalogue(directory, self.manifest, self.tables, self.model)
        self.signals = Signals(directory, self.manifest, self.model, self.catalogue)
        self._liking = likings(self.schema)
        self.index = Index(directory) if (directory / files.INDEX).exists() else None

    @cached_property
    def examples(self) -> dict[str, list[str]]:
        """Some known values of each feature, by its key."""
        fields = (*self.layout.query, *self.layout.item)
        found = {f"{f.side}.{f.name}": self.tables.values(f.token(""), _EXAMPLES) for f in fields}
        return {feature.key: found.get(feature.key, []) for feature in self.schema.features}

    def stored_context(
        self,
        user_id: str | None,
        context: Overrides | None = None,
        timestamp: float | None = None,
        since: History | None = None,
    ) -> QueryContext:
        """A user as the bundle knows them, plus what they did `since`."""
        if user_id is None:
            return query_context(self.layout, None, None, context, timestamp)
        record = self.tables.user(user_id) or UserRecord()
        if since:
            record.history = record.history.merged(since)
        return query_context(self.layout, record, None, context, timestamp)

    def _item_values(self, instance: Instance) -> list[Value | None]:
        position = self.catalogue.positions.get(instance.item_id, self.catalogue.stranger)
        features = {**self.catalogue.features(position), **(instance.item or {})}
        return item_values(self.layout.item, position, features)

    def tokens(self, instances: Iterable[Instance]) -> set[str]:
        """The vocabulary entries that predicting these will look up."""
        needed: set[str] = set()
        for instance in instances:
            needed.update(tokens(self.layout.query, instance.context.values))
            if instance.item:
                needed.update(tokens(self.layout.item, self._item_values(instance)))
        return needed

    def query(self, context: QueryContext, vocabulary: Vocabulary | None = None) -> Query:
        layout, catalogue = self.layout, self.catalogue
        if vocabulary is None:
            vocabulary = self.tables.rows(tokens(layout.query, context.values))
        return Query(
            encode(layout.query, context.values, vocabulary),
            *context.history.window(
                layout.history_length, catalogue.positions, catalogue.size, self._stand_ins
            ),
            context,
        )

    def feed(self, queries: Sequence[Query]) -> dict[str, Positions | Floats]:
        """The query graph's input, and the `window` that also names the untrained items."""
        window = np.array([query.history for query in queries], np.int64)
        return slots([query.encoded for query in queries]) | {
            "window": window,
            "history": np.where(window < self.manifest.trained_items + FIRST_ITEM, window, UNKNOWN_ITEM),
            "ratings": np.array([query.ratings for query in queries], np.float32),
        }

    def queries(self, queries: Sequence[Query]) -> Queries:
        feed, contexts = self.feed(queries), [query.context for query in queries]
        window = np.asarray(feed["window"], np.int64)
        vectors, hidden, history_weights = self.model.query_graph.run(["vector", "hidden", "pull"], feed)
        pauses = [c.time - c.history.times[-1] if c.history and not c.seeds else 0 for c in contexts]
        in_sitting = decay(np.array(pauses), _SITTING_RATE)
        times = np.array([context.time for context in contexts])
        histories = np.fromiter((context.history for context in contexts), object, len(contexts))
        return Queries(
            window,
            vectors,
            hidden,
            history_weights,
            *self._seeds(contexts, window),
            in_sitting,
            times,
            histories,
            np.array([-1 if c.values[0] is None else c.values[0] for c in contexts], np.int64),
        )

    def _seeds(self, contexts: Sequence[QueryContext], window: Positions) -> tuple[Positions, Floats]:
        """The weights' squares add up to just under 1, so that one entry speaks nearly as clearly as many."""
        recent = min(_SEEDS, window.shape[1])
        width = max(recent, *(len(context.seeds) for context in contexts))
        seeds, weights = (
            np.zeros((len(contexts), width), np.int64),
            np.zeros((len(contexts), width), np.float32),
        )
        seeds[:, :recent] = window[:, :recent]
        for row, context in enumerate(contexts):
            if context.seeds:
                known = self.catalogue.known_positions(context.seeds)
                seeds[row, : len(known)], weights[row, : len(known)] = known + FIRST_ITEM, 1
            elif actions := context.history.ratings[: -recent - 1 : -1]:
                weights[row, : len(actions)] = list(map(self._liking, actions))
        weights *= seeds >= FIRST_ITEM
        weights /= np.sqrt(1 + np.square(weights).sum(axis=1, keepdims=True))
        return seeds, weights

    def observe(self, events: Iterable[RecentEvent]) -> None:
        """Count live events. They may come twice, and in any order."""
        if self.catalogue.counts.fitted:
            self.catalogue.counts.observe(events)

    def is_untried(self, item_id: str) -> bool:
        counts, position = self.catalogue.counts, self.catalogue.positions.get(item_id)
        return counts.fitted and position is not None and counts.chances.item(position) < FEW_CHANCES

    def encode_item(self, instance: Instance, vocabulary: Vocabulary | None = None) -> Encoded:
        values = self._item_values(instance)
        if vocabulary is None:
            vocabulary = self.tables.rows(tokens(self.layout.item, values))
        return encode(self.layout.item, values, vocabulary)

    def predict(
        self, instances: Sequence[Instance], vocabulary: Vocabulary | None = None
    ) -> list[Prediction]:
        if vocabulary is None:
            vocabulary = self.tables.rows(self.tokens(instances))
        predictions: list[Prediction] = []
        for start in range(0, len(instances), _CHUNK):
            predictions += self._predict(instances[start : start + _CHUNK], vocabulary)
        return predictions

    def _predict(self, instances: Sequence[Instance], vocabulary: Vocabulary) -> list[Prediction]:
        model, catalogue, click = self.model, self.catalogue, self.signals.click
        queries = [self.query(instance.context, vocabulary) for instance in instances]
        vector, hidden = model.query_graph.run(["vector", "hidden"], self.feed(queries))
        positions = catalogue.locate([instance.item_id for instance in instances])
        (raw,) = catalogue.shares.score(model.pair_graph, ["raw"], vector, hidden, positions)
        unknown = [catalogue.unknown([position]) for position in positions.tolist()]
        if overridden := [at for at, instance in enumerate(instances) if instance.item]:
            encoded = [self.encode_item(instances[at], vocabulary) for at in overridden]
            (raw[overridden],) = item_shares(model.item_graph, encoded).score(
                model.pair_graph, ["raw"], vector[overridden], hidden[overridden], np.arange(len(overridden))
            )
            for at, one in zip(overridden, encoded, strict=True):
                unknown[at] = one.unknown
        chances = probabilities(click.calibrated(raw)).tolist()
        return [
            Prediction(chance, rating, list(dict.fromkeys(query.encoded.unknown + names)))
            for chance, rating, query, names in zip(
                chances, click.ratings(raw), queries, unknown, strict=True
            )
        ]
