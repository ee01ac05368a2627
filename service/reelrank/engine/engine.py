"""One loaded version. It needs no store, so evaluation runs on the very code that serves."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec import Struct

from reelrank.bundle import files
from reelrank.bundle.tables import Tables, UserRecord
from reelrank.engine.catalogue import Catalogue, Described
from reelrank.engine.click import Click, probabilities
from reelrank.engine.compiled import Floats, Positions
from reelrank.engine.content import Content
from reelrank.engine.graphs import Model, Provider, slots
from reelrank.engine.index import Index
from reelrank.engine.items import item_shares, item_values
from reelrank.engine.lookalikes import Lookalikes
from reelrank.engine.query import Instance, Overrides, Query, QueryContext, query_context
from reelrank.engine.ranker import Ranker
from reelrank.engine.state.live import FEW_CHANCES
from reelrank.engine.window import Entries, HistoryReader
from reelrank.events import likings
from reelrank.features.changes import RecentEvent
from reelrank.features.encoder import Encoded, Vocabulary, encode, tokens
from reelrank.features.history import History
from reelrank.features.schema import Value

# Rows per run of the graphs: it bounds their working memory, which onnxruntime never gives back.
_CHUNK = 256
_EXAMPLES = 50
_SPARE_BYTES = 4 * 2**20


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
        self.model = Model(directory, provider, threads)
        self.tables = Tables(directory)
        self.catalogue = Catalogue(directory, self.manifest, self.tables, self.model)
        self.histories = HistoryReader(
            self.schema, self.layout, self.catalogue.locate, self.catalogue.stranger
        )
        self.click = Click(self.manifest, self.model, self.catalogue)
        self.ranker = Ranker(directory, self.manifest)
        self.content = Content(directory, self.manifest, self.catalogue)
        self.lookalikes = Lookalikes(self.manifest, self.catalogue, self.content)
        first_column = self.manifest.graphs.fm_width
        self.taste = Index(self.catalogue.shares.vectors, first_column, directory / files.TASTE_INDEX)
        self.catalogue.tell(self._follow_items)
        self.liking = likings(self.schema)
        # What a fit stored for the features, by file name.
        present = (name for name in files.FEATURE_ARRAYS if (directory / name).exists())
        self.arrays = {name: files.read_array(directory, name) for name in present}

    def _follow_items(self, items: Described) -> None:
        self.taste.follow(self.catalogue.shares.vectors, items.positions)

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
        return query_context(self.layout, record, None, context, timestamp, user_id)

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
        if vocabulary is None:
            vocabulary = self.tables.rows(tokens(self.layout.query, context.values))
        return Query(encode(self.layout.query, context.values, vocabulary), context)

    def feed(self, queries: Sequence[Query], entries: Entries | None = None) -> dict[str, Positions | Floats]:
        """The query graph's input, and the `window` that also names the untrained items."""
        entries = entries or self.histories.entries([query.context.history for query in queries])
        window, history, ratings = self.histories.windows(entries)
        return slots([query.encoded for query in queries]) | {
            "window": window,
            "history": history,
            "ratings": ratings,
        }

    def observe(self, events: Iterable[RecentEvent]) -> None:
        """Take in live events. They may come twice, and in any order."""
        self.catalogue.state.observe(events)

    def forget(self, erasures: Mapping[str, float], ignored: Sequence[tuple[float, float]]) -> None:
        """Given the times of all erasures, by user's digest, and all periods that are ignored."""
        self.catalogue.state.forget(erasures, ignored)

    def is_untried(self, item_id: str) -> bool:
        position = self.catalogue.positions.get(item_id)
        return position is not None and bool(self.catalogue.state.chances(position) < FEW_CHANCES)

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
        model, catalogue, click = self.model, self.catalogue, self.click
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
        chances = probabilities(click.calibrated(raw))
        return [
            Prediction(chance, rating, list(dict.fromkeys(query.encoded.unknown + names)))
            for chance, rating, query, names in zip(
                chances, click.ratings(raw), queries, unknown, strict=True
            )
        ]
