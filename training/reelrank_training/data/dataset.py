"""What training starts from."""

from dataclasses import dataclass

import pyarrow as pa

from reelrank.features.schema import Schema


@dataclass(frozen=True)
class Dataset:
    """Feature columns are named `Feature.key` and hold values as `Feature.parse` gives them.

    interactions: user_id, item_id, timestamp (only if `schema.timed`), rating, clicked and the
        context features, in file order.
    items: item_id, title and the item features, for every item of either file, sorted by id.
    users: user_id and the user features, likewise.
    notes: counts of the rows that were skipped or merged, and warnings.
    """

    schema: Schema
    interactions: pa.Table
    items: pa.Table
    users: pa.Table
    notes: tuple[str, ...] = ()
