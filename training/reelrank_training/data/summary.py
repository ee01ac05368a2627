"""Show the user what was inferred."""

from datetime import UTC, datetime, timedelta

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from reelrank.events import probability_meaning
from reelrank.features.kinds import KINDS
from reelrank.features.kinds.list import ELEMENT_MARK
from reelrank.features.schema import Feature
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.load import load
from reelrank_training.data.sources import GROUP_ID, IGNORE, USUAL_NAMES, Sources, toml_line
from reelrank_training.data.table import counted, printable

EXAMPLES = 3
FILES = {"context": "log", "item": "items", "user": "users"}
EPOCH = datetime.fromtimestamp(0, UTC)


def _cell(text: str) -> Text:
    """Neither brackets nor control characters in the user's data are taken for markup."""
    return Text(printable(text))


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
    if not len(rows):
        return "No log: items are ranked by their content and by live events."
    clicks = f"{pc.mean(rows['clicked']).as_py():.1%} are clicks"
    if schema.rating_range:
        low, high = schema.rating_range
        labels = f"Ratings from {low:g} to {high:g}; {clicks} ({schema.click_threshold:g} or more)."
    elif schema.target:
        labels = f"Events by type; {pc.mean(rows['clicked']).as_py():.1%} are or lead to {schema.target!r}."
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
        caption=_cell(_caption(dataset)),
    )
    table.add_row("user_id", "id", f"{len(dataset.users):,}")
    table.add_row("item_id", "id", f"{len(dataset.items):,}")
    sides = {"user": dataset.users, "item": dataset.items, "context": dataset.interactions}
    for feature in (*dataset.schema.features, *dataset.schema.attributes):
        values = sides[feature.side][feature.key]
        missing = f"{values.null_count:,}" if values.null_count else ""
        kind = feature.kind + " attribute" * (feature in dataset.schema.attributes)
        table.add_row(_cell(feature.key), kind, _cell(_values(feature, values)), missing)
    return table


def remarks(dataset: Dataset) -> list[str]:
    return [*dataset.notes, printable(f"probability is the chance of {probability_meaning(dataset.schema)}")]


def _columns_table(dataset: Dataset) -> Table:
    table = Table("File", Column("Column", overflow="fold"), "Read as", "Why", "Such as")
    for side, name, use, reason, examples in dataset.uses:
        shown = ", ".join(example.replace(ELEMENT_MARK, " ").strip()[:24] for example in examples)
        table.add_row(FILES[side], _cell(name), use, _cell(reason), _cell(shown))
    return table


def _repeats(rows: pa.Table) -> str:
    pairs = len(rows.group_by(["user_id", "item_id"]).aggregate([]))
    share = (len(rows) - pairs) / max(len(rows), 1)
    return f"{share:.1%} of the rows repeat a user and an item of an earlier row."


def equal_config(dataset: Dataset, sources: Sources) -> str:
    """A config that leaves no column's role or kind to inference."""
    kept = {key: value for key, value in msgspec.to_builtins(sources.overrides).items() if value is not None}
    tables = {"data": {key: value for key, value in kept.items() if not isinstance(value, dict)}}
    tables |= {f"data.{key}": value for key, value in kept.items() if isinstance(value, dict)}
    for side, name, use, _, _ in dataset.uses:
        if use in ("title", GROUP_ID) or (use in USUAL_NAMES and side == "context"):
            tables.setdefault("data.columns", {})[use] = name
        elif use not in USUAL_NAMES:
            tables.setdefault(f"data.{side}", {})[name] = use
    tables["events"] = sources.events
    # A role's column cannot also be named as a feature.
    for name in tables.get("data.columns", {}).values():
        if tables.get("data.context", {}).get(name) == IGNORE:
            del tables["data.context"][name]
    return "\n\n".join(
        "\n".join([f"[{name}]", *(toml_line(*entry) for entry in table.items())])
        for name, table in tables.items()
        if table
    )


def show_dry_run(sources: Sources) -> None:
    console, dataset = Console(markup=False, highlight=False), load(sources)
    console.print(_columns_table(dataset), schema_table(dataset))
    lines = [*remarks(dataset), _repeats(dataset.interactions), "", "This config gives the same:", ""]
    console.print(*lines, printable(equal_config(dataset, sources)), sep="\n", soft_wrap=True)
