"""Put held-out rows to a bundle, through the code that serves it. They tell the model nothing."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from reelrank.bundle.manifest import FULL_OF_REPEATS
from reelrank.engine.engine import Engine
from reelrank.engine.query import Instance, QueryContext
from reelrank.engine.ranking import RankOptions, rank
from reelrank_training.arrays import Flags
from reelrank_training.encoding.records import feature_values
from reelrank_training.evaluate.metrics import TOP, Outcomes, RankOutcomes, RowOutcomes

CHUNK = 2048


class Moment(NamedTuple):
    """When a ranking could have been shown, and what the user then liked."""

    user_id: str
    context: QueryContext
    liked: set[str]


def instances(engine: Engine, interactions: pa.Table) -> Iterator[list[Instance]]:
    """Each row as asked now, with the history that the bundle holds. `interactions` is a `Dataset`'s."""
    for start in range(0, len(interactions), CHUNK):
        chunk = interactions.slice(start, CHUNK)
        contexts = feature_values(chunk, engine.schema.on("context"))
        rows = zip(chunk["user_id"].to_pylist(), chunk["item_id"].to_pylist(), contexts, strict=True)
        yield [Instance(engine.stored_context(user, context), item) for user, item, context in rows]


def moments(engine: Engine, interactions: pa.Table, max_users: int | None) -> list[Moment]:
    """One for each of the first users who clicked something, in the context of their first click."""
    users, items = interactions["user_id"].to_pylist(), interactions["item_id"].to_pylist()
    clicks: dict[str, list[int]] = defaultdict(list)
    for row in np.flatnonzero(interactions["clicked"]).tolist():
        clicks[users[row]].append(row)
    chosen = list(islice(clicks.values(), max_users))
    firsts = chain.from_iterable(
        instances(engine, interactions.take(np.array([own[0] for own in chosen], int)))
    )
    return [
        Moment(users[own[0]], first.context, {items[row] for row in own})
        for own, first in zip(chosen, firsts, strict=True)
    ]


def with_non_clicks(engine: Engine, interactions: pa.Table, rng: np.random.Generator) -> pa.Table:
    """For a log of positives, append a random item for each click, as training draws them."""
    if engine.schema.feedback != "positive":
        return interactions
    clicks = interactions.filter(interactions["clicked"])
    drawn = rng.integers(engine.manifest.trained_items, size=len(clicks)).tolist()
    columns = dict(zip(clicks.column_names, clicks.columns, strict=True))
    columns |= {"item_id": [engine.catalogue.ids[at] for at in drawn], "clicked": [False] * len(clicks)}
    return pa.concat_tables([interactions, pa.table(columns, clicks.schema)])


def has_repeats(engine: Engine, interactions: pa.Table) -> bool:
    """Whether users take items again, so that rankings should be measured with the seen ones."""
    share = engine.manifest.repeat_share
    if share is None:
        asked = moments(engine, interactions, CHUNK)
        again = sum(len(one.liked.intersection(one.context.seen)) for one in asked)
        share = again / max(1, sum(len(one.liked) for one in asked))
    return share >= FULL_OF_REPEATS


def score(
    engine: Engine, interactions: pa.Table, max_users: int | None = None, repeats: bool | None = None
) -> Outcomes:
    """Rankings cover the whole catalogue. Two engines' outcomes line up."""
    predictions = [one for chunk in instances(engine, interactions) for one in engine.predict(chunk)]
    rows = RowOutcomes(
        np.asarray(interactions["clicked"]),
        np.array([one.probability for one in predictions]),
        np.asarray(interactions["rating"]),
        np.array([one.rating for one in predictions], float),
    )
    asked = moments(engine, interactions, max_users)
    by_likes = [engine.catalogue.ids[at] for at in _most_liked(engine)]
    repeats = has_repeats(engine, interactions) if repeats is None else repeats
    tops, popular, options = [], [], RankOptions(k=TOP, exclude_seen=not repeats)
    for moment in asked:
        tops.append([item.item_id for item in rank(engine, moment.context, options).items])
        seen = set() if repeats else set(moment.context.seen)
        popular.append(list(islice((item for item in by_likes if item not in seen), TOP)))
    liked, items = [moment.liked for moment in asked], interactions["item_id"].to_pylist()
    return Outcomes(
        rows=rows,
        cold_user_rows=_cold_users(engine, interactions["user_id"].to_pylist()),
        cold_item_rows=engine.catalogue.locate(items) >= engine.manifest.trained_items,
        ranking=RankOutcomes.of(tops, liked, len(by_likes)),
        most_liked=RankOutcomes.of(popular, liked, len(by_likes)),
        cold_rankings=_cold_users(engine, [moment.user_id for moment in asked]),
    )


def _most_liked(engine: Engine) -> list[int]:
    catalogue = engine.catalogue
    order = np.argsort(-catalogue.state.likes(slice(catalogue.size)), kind="stable")
    return [at for at in order[~catalogue.withdrawn[order]].tolist() if at != catalogue.stranger]


def _cold_users(engine: Engine, users: list[str]) -> Flags:
    warm = {user for user in set(users) if (record := engine.tables.user(user)) and record.index >= 0}
    return np.array([user not in warm for user in users], bool)
