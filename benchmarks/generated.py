"""Rating logs of any size, skewed as real ones are.

Popularity follows Zipf's law and activity a log-normal. Each item has one of many topics, and each
user takes most items from two favourite topics, which they also rate higher.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

TOPICS, GENRES = 200, 20
ON_TOPIC = 0.8
START, SPAN = 1_600_000_000, 3 * 365 * 86_400


def _zipf(rng: np.random.Generator, size: int, count: int) -> np.ndarray:
    weights = 1 / (np.arange(size) + 1 + size / 2000)
    return rng.choice(size, count, p=weights / weights.sum())


def write_log(folder: Path, rows: int, users: int, items: int, seed: int = 0) -> list[str]:
    """Write Parquet files, and return the arguments that fit them. Every user has at least one row."""
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, 1, users)
    user = np.append(np.arange(users), rng.choice(users, rows - users, p=activity / activity.sum()))
    favourite = rng.integers(TOPICS, size=(users, 2))[user, rng.integers(2, size=rows)]
    on_topic = rng.random(rows) < ON_TOPIC
    # Item n has the topic n % TOPICS, and is the more popular the lower n is.
    item = np.where(on_topic, _zipf(rng, items // TOPICS, rows) * TOPICS + favourite, _zipf(rng, items, rows))
    mood = 2.9 + 0.8 * on_topic + rng.normal(0, 0.5, items)[item] + rng.normal(0, 0.4, users)[user]
    log = {
        "user_id": user,
        "item_id": item,
        "rating": np.clip(np.round(rng.normal(mood, 0.7)), 1, 5),
        "timestamp": START + rng.integers(SPAN, size=rows),
    }
    numbers = np.arange(items)
    catalogue = {
        "item_id": numbers,
        "title": np.char.add("Generated title ", numbers.astype(str)),
        "genre": np.char.add("genre-", (numbers % GENRES).astype(str)),
        "year": rng.integers(1950, 2027, size=items),
    }
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(log), folder / "log.parquet")
    pq.write_table(pa.table(catalogue), folder / "items.parquet")
    return ["fit", str(folder / "log.parquet"), "--items", str(folder / "items.parquet")]
