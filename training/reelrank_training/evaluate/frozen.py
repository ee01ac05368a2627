"""Put held-out rows to a bundle, through the code that serves it."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from reelrank.engine.engine import Engine, Instance
from reelrank.engine.ranking import RankOptions, rank
from reelrank_training.arrays import Flags
from reelrank_training.encoding.records import feature_values
from reelrank_training.evaluate.metrics import TOP, Outcomes, RankOutcomes, RowOutcomes

CHUNK = 2048


def replay(engine: Engine, interactions: pa.Table, max_users: int | None = None) -> Outcomes:
    """Each row is asked now, with the history that the bundle holds, and tells the model nothing.

    `interactions` is a `Dataset`'s. Rankings cover the whole catalogue, for the first `max_users` who
    clicked something, each in the context of their first click. Two engines' outcomes line up.
    """
    users, items = interactions["user_id"].to_pylist(), interactions["item_id"].to_pylist()
    clicked = np.asarray(interactions["clicked"])
    predictions = [one for chunk in _instances(engine, interactions) for one in engine.predict(chunk)]
    rows = RowOutcomes(
        clicked,
        np.array([one.probability for one in predictions]),
        np.asarray(interactions["rating"]),
        np.array([one.rating for one in predictions], float),
    )

    clicks: dict[str, list[int]] = defaultdict(list)
    for row in np.flatnonzero(clicked).tolist():
        clicks[users[row]].append(row)
    clicks = dict(islice(clicks.items(), max_users))
    firsts = interactions.take(np.array([own[0] for own in clicks.values()], int))
    by_likes = [engine.catalogue.ids[at] for at in _most_liked(engine)]
    tops, popular = [], []
    for chunk in _instances(engine, firsts):
        for instance in chunk:
            tops.append([item.item_id for item in rank(engine, instance.situation, RankOptions(k=TOP)).items])
            seen = set(instance.situation.seen)
            popular.append(list(islice((item for item in by_likes if item not in seen), TOP)))
    liked = [{items[row] for row in own} for own in clicks.values()]
    return Outcomes(
        rows=rows,
        cold_user_rows=_cold_users(engine, users),
        cold_item_rows=engine.catalogue.locate(items) >= engine.manifest.trained_items,
        ranking=RankOutcomes.of(tops, liked, len(by_likes)),
        most_liked=RankOutcomes.of(popular, liked, len(by_likes)),
        cold_rankings=_cold_users(engine, list(clicks)),
    )


def _instances(engine: Engine, interactions: pa.Table) -> Iterator[list[Instance]]:
    for start in range(0, len(interactions), CHUNK):
        chunk = interactions.slice(start, CHUNK)
        contexts = feature_values(chunk, engine.schema.on("context"))
        rows = zip(chunk["user_id"].to_pylist(), chunk["item_id"].to_pylist(), contexts, strict=True)
        yield [Instance(engine.stored_context(user, context), item) for user, item, context in rows]


def _most_liked(engine: Engine) -> list[int]:
    catalogue = engine.catalogue
    order = np.argsort(-catalogue.popularity[: catalogue.size], kind="stable")
    return [at for at in order[~catalogue.withdrawn[order]].tolist() if at != catalogue.stranger]


def _cold_users(engine: Engine, users: list[str]) -> Flags:
    warm = {user for user in set(users) if (record := engine.tables.user(user)) and record.index >= 0}
    return np.array([user not in warm for user in users], bool)
