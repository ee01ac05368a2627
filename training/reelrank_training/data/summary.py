"""Show the user what was inferred."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc
from rich.table import Column, Table
from rich.text import Text

from reelrank.features.kinds import KINDS
from reelrank.features.schema import Feature
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.table import counted

EXAMPLES = 3
EPOCH = datetime.fromtimestamp(0, UTC)


def _values(feature: Feature, values: pa.ChunkedArray) -> str:
    if values.null_count == len(values):
        return "none"
    if feature.length:
        return f"{feature.length} numbers each"
    if KINDS[feature.kind].ranged:
        ends = pc.min_max(values).as_py().values()
        return " to ".join(end if isinstance(end, str) else f"{end:g}" for end in ends)
    distinct = pc.unique(pc.list_flatten(values) if pa.types.is_list(values.type) else values).drop_null()
    examples = ", ".join(value[:20] for value in distinct[:EXAMPLES].to_pylist())
    return f"{len(distinct):,}: {examples}{', ...' if len(distinct) > EXAMPLES else ''}"


def _caption(dataset: Dataset) -> str:
    schema, rows = dataset.schema, dataset.interactions
    clicks = f"{pc.mean(rows['clicked']).as_py():.1%} are clicks"
    if schema.rating_range:
        low, high = schema.rating_range
        labels = f"Ratings from {low:g} to {high:g}; {clicks} ({schema.click_threshold:g} or more)."
    else:
        labels = "Every row is a click." if schema.feedback == "positive" else f"Click labels; {clicks}."
    if not schema.timed:
        return f"{labels} No timestamps."
    first, last = (EPOCH + timedelta(seconds=end) for end in pc.min_max(rows["timestamp"]).as_py().values())
    return f"{labels} From {first:%Y-%m-%d} to {last:%Y-%m-%d}."


def schema_table(dataset: Dataset) -> Table:
    table = Table(
        "Feature",
        "Kind",
        "Values",
        Column("Missing", justify="right"),
        title=counted(len(dataset.interactions), "interaction"),
        caption=_caption(dataset),
    )
    table.add_row("user_id", "id", f"{len(dataset.users):,}")
    table.add_row("item_id", "id", f"{len(dataset.items):,}")
    sides = {"user": dataset.users, "item": dataset.items, "context": dataset.interactions}
    for feature in dataset.schema.features:
        values = sides[feature.side][feature.key]
        missing = f"{values.null_count:,}" if values.null_count else ""
        # Text, so that brackets in the user's data are not taken for markup.
        table.add_row(Text(feature.key), feature.kind, Text(_values(feature, values)), missing)
    return table
