"""What training starts from."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from reelrank.errors import DataError
from reelrank.features.schema import Schema, Side
from reelrank_training.data.postgresql import Snapshots
from reelrank_training.data.sources import IGNORE, DataConfig
from reelrank_training.data.table import WARNED_SHARE, Column, as_text


class ColumnUse(NamedTuple):
    """What became of a file's column: its role, its kind, or "ignore"."""

    side: Side
    name: str
    use: str
    reason: str
    examples: list[str]


@dataclass(frozen=True)
class Dataset:
    """Feature columns are named `Feature.key` and hold values as `Feature.parse` gives them.

    interactions: user_id, item_id, timestamp (only if `schema.timed`), rating, clicked, those of type,
        value, order_id and position that the log has, and the context features, in file order.
    items: item_id, title and the item features and attributes, for every item of either file, sorted by id.
    users: user_id and the user features, likewise.
    notes: counts of the rows that were skipped or merged, and warnings.
    """

    schema: Schema
    interactions: pa.Table
    items: pa.Table
    users: pa.Table
    notes: tuple[str, ...] = ()
    uses: tuple[ColumnUse, ...] = ()


@dataclass(frozen=True)
class Reading:
    """One load: what it goes by, and what it has to tell. Without a `schema`, it infers one."""

    config: DataConfig
    schema: Schema | None
    notes: list[str] = field(default_factory=list)
    uses: list[ColumnUse] = field(default_factory=list)
    snapshots: Snapshots = field(default_factory=Snapshots)

    def record(self, side: Side, column: Column, use: str, reason: str) -> None:
        first = as_text(column.values[:1000].drop_null()[:50]).unique().drop_null()
        # These may be people's names or addresses.
        is_private = use in ("user_id", "visitor_id") or (use == IGNORE and side != "item")
        self.uses.append(
            ColumnUse(side, column.name, use, reason, [] if is_private else first[:3].to_pylist())
        )

    def doubt(self, problem: str, share: float = 1) -> None:
        """It stops a first fit, unless it is about a tiny `share` of the rows.

        A version that exists must still be retrained and evaluated.
        """
        if self.schema is None and share > WARNED_SHARE:
            raise DataError(problem)
        self.notes.append(f"warning: {problem.splitlines()[0]}")
