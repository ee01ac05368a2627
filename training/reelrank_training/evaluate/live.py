"""Replay held-out rows in the order of time, as a launch would meet them, beside three simple rules.

Before each basket in which a user likes something, every contender names a top ten. Then the basket joins
the user's history and the items' counts. The models stay as they were fitted.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from reelrank import events
from reelrank.bundle.tables import decode_user
from reelrank.engine.counts import HALF_LIVES
from reelrank.engine.engine import Engine
from reelrank.engine.query import QueryContext
from reelrank.engine.ranking import RankOptions, rank
from reelrank.features.changes import ItemState, RecentEvent
from reelrank.features.history import History
from reelrank.features.schema import Schema
from reelrank_training.arrays import Floats, Ints
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.feedback import Types
from reelrank_training.encoding.records import feature_values
from reelrank_training.evaluate.frozen import Moment
from reelrank_training.evaluate.metrics import TOP, Figures, RankOutcomes

# By the fewest entries that a history has.
HISTORY_GROUPS = {"no history": 0, "1-4 rows": 1, "5+ rows": 5}
NDCG = f"ndcg@{TOP}"
# The simple rules choose among this many of the most popular items, and those that lead a trend.
_POPULAR = 5000


class Replay(NamedTuple):
    """Every list and array has an entry per moment. `rankings` are by contender."""

    rankings: dict[str, RankOutcomes]
    users: list[str]
    history_lengths: Ints

    def metrics(self) -> dict[str, Figures]:
        groups = np.searchsorted(list(HISTORY_GROUPS.values()), self.history_lengths, side="right") - 1
        metrics = {}
        for name, ranking in self.rankings.items():
            figures = ranking.figures()
            metrics[name] = {"moments": figures.pop("users"), **figures} | {
                f"{NDCG}, {group}": float(ranking.ndcg[groups == at].mean())
                for at, group in enumerate(HISTORY_GROUPS)
                if at in groups
            }
        return metrics


def _baskets(interactions: pa.Table) -> list[list[int]]:
    """Row numbers. One user's rows of one order, or else of one time, are a basket."""
    users, times = interactions["user_id"].to_pylist(), interactions["timestamp"].to_pylist()
    has_orders = "order_id" in interactions.column_names
    orders = interactions["order_id"].to_pylist() if has_orders else [None] * len(users)
    found = defaultdict(list)
    for row in sorted(range(len(users)), key=lambda row: (times[row], users[row])):
        found[users[row], orders[row] or times[row]].append(row)
    return list(found.values())


def recent_events(interactions: pa.Table, schema: Schema) -> list[RecentEvent]:
    columns = (interactions[name].to_pylist() for name in ("user_id", "item_id", "timestamp", "rating"))
    types = Types.of(interactions, schema)
    return [
        RecentEvent(user, item, types.names[code], rating, time, math.inf)
        for code, user, item, time, rating in zip(types.codes.tolist(), *columns, strict=True)
    ]


def moments(
    engine: Engine, interactions: pa.Table, most: int | None = None, new_items: Mapping[str, ItemState] = {}
) -> Iterator[Moment]:
    """Up to `most`, evenly spread. The engine is brought up to each one in turn, so it cannot be used twice.

    An item that the version lacks is added when it first occurs, from `new_items` if it is there.
    """
    logged, clicked = recent_events(interactions, engine.schema), np.asarray(interactions["clicked"])
    baskets = _baskets(interactions)
    asked = [at for at, rows in enumerate(baskets) if clicked[rows].any()]
    if most is not None and len(asked) > most:
        asked = [asked[at * len(asked) // most] for at in range(most)]
    firsts = interactions.take(np.array([baskets[at][0] for at in asked], int))
    contexts = dict(zip(asked, feature_values(firsts, engine.schema.on("context")), strict=True))
    histories: dict[str, History] = defaultdict(History)
    unseen: list[RecentEvent] = []
    for at, rows in enumerate(baskets):
        own = [logged[row] for row in rows]
        user, time = own[0].user, own[0].timestamp
        if at in contexts:
            _catch_up(engine, unseen, new_items)
            unseen.clear()
            context = engine.stored_context(user, contexts[at], time, histories[user])
            yield Moment(user, context, {logged[row].item_id for row in rows if clicked[row]})
        unseen += own
        kept = (event for event in own if events.enters_history(event.type))
        entries = ((e.timestamp, e.item_id, events.action_of(e.type, e.rating)) for e in kept)
        histories[user] = histories[user].merged(History.of(entries))


def item_states(dataset: Dataset) -> dict[str, ItemState]:
    ids, titles = dataset.items["item_id"].to_pylist(), dataset.items["title"].to_pylist()
    features = feature_values(dataset.items, dataset.schema.on("item"))
    return {
        item: ItemState(0, item, title, own) for item, title, own in zip(ids, titles, features, strict=True)
    }


def _catch_up(engine: Engine, recent: list[RecentEvent], new_items: Mapping[str, ItemState]) -> None:
    added = {e.item_id: e.timestamp for e in reversed(recent) if e.item_id not in engine.catalogue.positions}
    known = ((new_items.get(item) or ItemState(0, item, item), time) for item, time in added.items())
    engine.catalogue.apply([ItemState(time, one.item_id, one.title, one.features) for one, time in known])
    engine.catalogue.counts.observe(recent)


def _count_stored_histories(engine: Engine) -> None:
    """For a version that was fitted without counts, so that the rules do not start from nothing."""
    for user, packed in engine.tables.all_users():
        engine.catalogue.counts.observe(
            RecentEvent(user, item, events.CLICK, None, time, math.inf)
            for time, item, action in decode_user(packed).history.entries()
            if events.liking(engine.schema, action) > 0
        )


class _Rules:
    """Trending is scored at every half-life, and the best is reported: the rule has hindsight."""

    def __init__(self, engine: Engine, repeats: bool) -> None:
        self._catalogue, self._repeats = engine.catalogue, repeats

    def tops(self, context: QueryContext) -> dict[str, list[str]]:
        catalogue, counts = self._catalogue, self._catalogue.counts
        seen = catalogue.known_positions(context.history.items)
        offered = np.union1d(np.arange(min(catalogue.stranger, _POPULAR)), np.append(counts.leaders, seen))
        offered = offered[~catalogue.withdrawn[offered] & (self._repeats | ~np.isin(offered, seen))]
        recent = counts.recent_likes(offered, context.time).T
        popularity = catalogue.popularity[offered]

        def top(scores: Floats) -> list[str]:
            best: Ints = scores.argpartition(-min(TOP, len(scores)))[-TOP:] if len(scores) else offered
            return [catalogue.ids[at] for at in offered[best[(-scores[best]).argsort()]].tolist()]

        tops = {"most_liked": top(popularity)}
        tops |= {name: top(likes + 1e-4 * popularity) for name, likes in zip(HALF_LIVES, recent, strict=True)}
        if self._repeats:
            times_had = np.bincount(
                offered.searchsorted(seen[np.isin(seen, offered)]), minlength=len(offered)
            )
            tops["buy_it_again"] = top(times_had + recent[-2] / (1 + recent[-2].max(initial=0)))
        return tops


def replay(
    engine: Engine,
    interactions: pa.Table,
    repeats: bool,
    most: int | None = None,
    new_items: Mapping[str, ItemState] = {},
) -> Replay:
    """`interactions` is a `Dataset`'s, with timestamps. Two engines' outcomes line up."""
    if not engine.catalogue.counts.fitted:
        _count_stored_histories(engine)
    rules, options = _Rules(engine, repeats), RankOptions(k=TOP, exclude_seen=not repeats)
    tops: dict[str, list[list[str]]] = defaultdict(list)
    users, liked, entries = [], [], []
    for moment in moments(engine, interactions, most, new_items):
        tops["model"].append([item.item_id for item in rank(engine, moment.context, options).items])
        for name, top in rules.tops(moment.context).items():
            tops[name].append(top)
        users.append(moment.user_id)
        liked.append(moment.liked)
        entries.append(len(moment.context.history))
    rankings = {
        name: RankOutcomes.of(own, liked, len(engine.catalogue.positions)) for name, own in tops.items()
    }
    if trends := [rankings.pop(name) for name in HALF_LIVES if name in rankings]:
        rankings["trending"] = max(trends, key=lambda one: one.ndcg.mean())
    return Replay(rankings, users, np.array(entries))
