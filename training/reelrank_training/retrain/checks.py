"""Before a fit, compare the data with what the active version saw. A broken export looks like a change."""

import zlib
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from reelrank.errors import ConfigError
from reelrank.features.schema import Feature, Schema
from reelrank_training.arrays import Flags
from reelrank_training.data.dataset import Dataset

# The share of the rows, users or items that must remain.
LEAST_KEPT = 0.7
# How far the share of a column's missing cells may rise, and the share of its usual values that must remain.
MOST_NEWLY_MISSING, LEAST_USUAL = 0.25, 0.5
# Factors by which a rate may rise or fall: in the sources, and among what users were shown.
LABEL_FACTOR, CLICK_RATE_FACTOR = 1.5, 4
_USUAL_VALUES = 200
_MIN_CELLS, _MIN_CLICKS = 30, 50
_COUNTS = ("rows", "users", "items")
LABEL, CLICK_RATE = "label", "click-rate"


class ColumnProfile(Struct, frozen=True):
    missing: float
    # Hashes of the commonest texts, or the range that holds nearly all numbers.
    usual_texts: tuple[int, ...] = ()
    usual_range: tuple[float, float] | None = None
    # The share of the values that are usual.
    usual: float = 0


class SourceProfile(Struct, frozen=True):
    """What the source files held. Of a version from the first release, only the rows are known."""

    counts: dict[str, int]
    label_rate: float | None = None
    columns: dict[str, ColumnProfile] = {}
    # The rows' times at each percentile, from the earliest to the latest.
    times: tuple[float, ...] = ()

    @classmethod
    def of(cls, sources: Dataset) -> "SourceProfile":
        counts = map(len, (sources.interactions, sources.users, sources.items))
        rows, times = sources.interactions, []
        if "timestamp" in rows.column_names:
            times = pc.quantile(rows["timestamp"], np.linspace(0, 1, 101)).drop_null().to_pylist()
        return cls(
            dict(zip(_COUNTS, counts, strict=True)),
            pc.mean(sources.interactions["clicked"]).as_py(),
            {feature.key: _profile(_cells(sources, feature)) for feature in _columns(sources.schema)},
            tuple(times),
        )


class Anomaly(NamedTuple):
    # What --accept takes.
    name: str
    problem: str


def _columns(schema: Schema) -> tuple[Feature, ...]:
    return (*schema.features, *schema.attributes)


def _cells(sources: Dataset, feature: Feature) -> pa.ChunkedArray:
    tables = {"user": sources.users, "item": sources.items, "context": sources.interactions}
    return tables[feature.side][feature.key]


def _values(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return (pc.list_flatten(cells) if hasattr(cells.type, "value_type") else cells).drop_null()


def _missing(cells: pa.ChunkedArray) -> float:
    return float(cells.null_count / len(cells)) if len(cells) else 0.0


def _commonest(texts: pa.ChunkedArray, limit: int) -> dict[int, int]:
    """By hash, which keeps the profile small however long the texts are."""
    counted = pc.value_counts(texts.cast(pa.string())).sort("descending", by="counts")[:limit]
    return {zlib.crc32(one["values"].encode()): one["counts"] for one in counted.to_pylist()}


def _usual_share(values: pa.ChunkedArray, profile: ColumnProfile) -> float:
    if profile.usual_range:
        numbers, (low, high) = np.asarray(values), profile.usual_range
        return float(np.mean((low <= numbers) & (numbers <= high)))
    counts = _commonest(values, 100 * _USUAL_VALUES)
    return sum(counts.get(text, 0) for text in profile.usual_texts) / len(values)


def _profile(cells: pa.ChunkedArray) -> ColumnProfile:
    values, missing = _values(cells), _missing(cells)
    if len(values) < _MIN_CELLS:
        return ColumnProfile(missing)
    if pa.types.is_floating(values.type):
        low, high = np.quantile(np.asarray(values), [0.01, 0.99]).tolist()
        return ColumnProfile(missing, usual_range=(low, high), usual=0.98)
    counts = _commonest(values, _USUAL_VALUES)
    return ColumnProfile(missing, tuple(counts), usual=sum(counts.values()) / len(values))


def _column_problem(cells: pa.ChunkedArray, before: ColumnProfile | None) -> str | None:
    missing, values = _missing(cells), _values(cells)
    if missing == 1 and (before is None or before.missing < 1):
        return "has no values any more: it was renamed, removed or emptied"
    if before is None:
        return None
    if missing > before.missing + MOST_NEWLY_MISSING:
        return f"is missing in {missing:.0%} of its rows, against {before.missing:.0%} before"
    # Where few values are usual, as in free text, their absence says nothing.
    if before.usual > 0.3 and len(values) >= _MIN_CELLS:
        usual = _usual_share(values, before)
        if usual < LEAST_USUAL * before.usual:
            return f"holds unknown values: {usual:.0%} are usual ones, against {before.usual:.0%} before"
    return None


def _differ(one: float, other: float, factor: float) -> bool:
    return max(one, other) > factor * min(one, other)


def _label_moved(rate: float, before: float, rows: int) -> bool:
    """By the rarer of the two labels."""
    rate, before = (rate, before) if before <= 0.5 else (1 - rate, 1 - before)
    return rows * before >= _MIN_CLICKS and _differ(rate, before, LABEL_FACTOR)


def _share_still_due(now: SourceProfile, before: SourceProfile) -> float:
    """An export of the last so many days drops its oldest rows. One that drops them all is no such export."""
    return (float(np.mean(np.array(before.times) >= now.times[0])) if now.times and before.times else 0) or 1


def source_anomalies(
    sources: Dataset, now: SourceProfile, before: SourceProfile, still_there: float
) -> list[Anomaly]:
    """`still_there` is the share of the earlier rows that the sources still hold, unchanged."""
    found = list(_changed_profile(sources, now, before))
    # These change rows too, and say better how.
    is_explained = any(name in ("rows", LABEL) or name.startswith("context.") for name, _ in found)
    if still_there < LEAST_KEPT * _share_still_due(now, before) and not is_explained:
        problem = f"Only {still_there:.0%} of the rows that the active version saw are still in the sources"
        found.append(Anomaly("rows", f"{problem}: have their ids or times changed?"))
    return found


def _changed_profile(sources: Dataset, now: SourceProfile, before: SourceProfile) -> Iterator[Anomaly]:
    for name, count in before.counts.items():
        if now.counts[name] < LEAST_KEPT * count:
            yield Anomaly(name, f"The sources shrank from {count:,} {name} to {now.counts[name]:,}.")
    if before.label_rate is not None and _label_moved(
        now.label_rate or 0, before.label_rate, now.counts["rows"]
    ):
        rates = f"{now.label_rate or 0:.1%}, against {before.label_rate:.1%} before"
        yield Anomaly(LABEL, f"The share of the sources' rows that are clicks is {rates}.")
    for feature in _columns(sources.schema):
        if problem := _column_problem(_cells(sources, feature), before.columns.get(feature.key)):
            yield Anomaly(feature.key, f"The {feature.side} column {feature.name!r} {problem}.")


def event_anomalies(clicked: Flags, new: Flags) -> Iterator[Anomaly]:
    """For the rows about what was shown. If clicks or impressions stop arriving, their ratio jumps."""
    if new.all() or not new.any():
        return
    before, rate = clicked[~new].mean(), clicked[new].mean()
    enough = min(new.sum(), (~new).sum()) * max(before, rate) >= _MIN_CLICKS
    if enough and _differ(rate, before, CLICK_RATE_FACTOR):
        yield Anomaly(
            CLICK_RATE, f"{rate:.1%} of the newly shown items were clicked, against {before:.1%} before."
        )


def accepted_names(given: Collection[str], schema: Schema) -> set[str]:
    """A column may be named without its side."""
    names = [*_COUNTS, LABEL, CLICK_RATE, *(one.key for one in _columns(schema))]
    if unknown := set(given) - {*names, *(one.name for one in _columns(schema))}:
        raise ConfigError(f"--accept {min(unknown)}: choose from {', '.join(names)}")
    return {*given, *(one.key for one in _columns(schema) if one.name in given)}
