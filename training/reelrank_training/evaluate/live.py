"""Replay held-out rows in the order of time, as a launch would meet them, beside simple rules.

Before each basket in which a user likes something, every contender names a top ten. Then the basket joins
the user's history and the live state. The models stay as they were fitted.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from reelrank import events
from reelrank.digests import digest
from reelrank.engine.engine import Engine
from reelrank.engine.features.base import Lists
from reelrank.engine.features.counts import COUNTS
from reelrank.engine.features.neighbours import of_sequences
from reelrank.engine.pool import pools_of
from reelrank.engine.ranking import RankOptions, rank
from reelrank.engine.request import Request, requests_of
from reelrank.engine.sources import COUNTED
from reelrank.engine.state.counts import HALF_LIVES
from reelrank.features.changes import ItemState, RecentEvent
from reelrank.features.history import History
from reelrank.features.schema import Schema
from reelrank_training.arrays import Ints
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.feedback import Types
from reelrank_training.encoding.records import feature_values
from reelrank_training.evaluate.frozen import Moment
from reelrank_training.evaluate.metrics import TOP, Figures, RankOutcomes

# By the fewest entries that a history has.
HISTORY_GROUPS = {"no history": 0, "1-4 rows": 1, "5+ rows": 5}
NDCG = f"ndcg@{TOP}"
_TRENDS = list(HALF_LIVES)[1:]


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
    engine: Engine,
    interactions: pa.Table,
    most: int | None = None,
    new_items: Mapping[str, ItemState] = {},
    since: float = -math.inf,
) -> Iterator[Moment]:
    """Up to `most` from `since` on, evenly spread. The engine is brought up to each, so it serves only once.

    An item that the version lacks is added when it first occurs, from `new_items` if it is there.
    """
    logged, clicked = recent_events(interactions, engine.schema), np.asarray(interactions["clicked"])
    baskets = _baskets(interactions)
    asked = [
        at for at, rows in enumerate(baskets) if clicked[rows].any() and logged[rows[0]].timestamp >= since
    ]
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
    engine.observe(replace(event, user=digest(event.user)) for event in recent)


def _by_rules(request: Request, repeats: bool) -> dict[str, list[str]]:
    """Each rule's top ten. Trending has one for every half-life."""
    catalogue, votes = request.engine.catalogue, request.batch.once(of_sequences)
    positions, voted = pools_of([request], COUNTED)[0].positions, slice(votes.bounds[1])
    rows = np.zeros((len(positions), len(COUNTS.priors)), np.float32)
    COUNTS.fill(Lists(request.batch, [request], np.array([[0, 0, len(rows)]]), positions, rows), 0)
    scores = dict(zip(("most_liked", *_TRENDS), rows.T, strict=False))
    # Where these two rules know nothing, they go by the trend.
    otherwise, near = (
        1e-6 * scores["4d"],
        dict(zip(votes.items[voted].tolist(), votes.values[voted, :3].sum(1), strict=True)),
    )
    scores["session_knn"] = np.array([near.get(item, 0) for item in positions.tolist()]) + otherwise
    if repeats:
        had = Counter(request.had.tolist())
        scores["buy_it_again"] = np.array([had[item] for item in positions.tolist()]) + otherwise
    return {
        name: [catalogue.ids[at] for at in positions[(-own).argsort(kind="stable")[:TOP]].tolist()]
        for name, own in scores.items()
    }


def replay(
    engine: Engine,
    interactions: pa.Table,
    repeats: bool,
    most: int | None = None,
    new_items: Mapping[str, ItemState] = {},
    since: float = -math.inf,
) -> Replay:
    """`interactions` is a `Dataset`'s, with timestamps. Two engines' outcomes line up."""
    options = RankOptions(k=TOP, exclude_seen=not repeats)
    tops: dict[str, list[list[str]]] = defaultdict(list)
    users, liked, entries = [], [], []
    for moment in moments(engine, interactions, most, new_items, since):
        tops["model"].append([item.item_id for item in rank(engine, moment.context, options).items])
        for name, top in _by_rules(requests_of(engine, [(moment.context, options)])[0], repeats).items():
            tops[name].append(top)
        users.append(moment.user_id)
        liked.append(moment.liked)
        entries.append(len(moment.context.history))
    rankings = {
        name: RankOutcomes.of(own, liked, len(engine.catalogue.positions)) for name, own in tops.items()
    }
    trends = [rankings.pop(name) for name in _TRENDS if name in rankings]
    if trends:
        # The rule has hindsight: it is reported at its best half-life.
        rankings["trending"] = max(trends, key=lambda one: one.ndcg.mean())
    return Replay(rankings, users, np.array(entries))
