"""The figures of a period, from the summaries and from the events that those do not stand for yet."""

import io
from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import asdict

from reelrank.archive.parquet import to_table
from reelrank.errors import ConflictError
from reelrank.events import IMPRESSION
from reelrank.registry import Registry
from reelrank.results.credit import EVENT_COLUMNS
from reelrank.results.replies import (
    TOP,
    Figures,
    ItemResult,
    ResultsPeriod,
    ResultsQuery,
    ResultsReply,
    ResultsRow,
)
from reelrank.results.searches import most_searched
from reelrank.results.summaries import MONTHS, Summaries, summed

BEHIND = "The newest events are not counted yet. Run `reelrank archive`, and schedule it."
# Sums of floats differ in their last digits with the order of adding.
_DIGITS = 6
_PART_BYTES = 2**18


def _within(table: pa.Table, asked: ResultsQuery) -> pa.Table:
    kept = pc.and_(pc.greater_equal(table["day"], asked.first), pc.less_equal(table["day"], asked.last))
    return table.filter(
        kept if asked.scenario is None else pc.and_(kept, pc.equal(table["scenario"], asked.scenario))
    )


def _add(figures: Figures, kind: str, credited: bool, count: int, value: float) -> None:
    if kind == IMPRESSION:
        figures.impressions += count
    else:
        figures.events[kind] = figures.events.get(kind, 0) + count
    figures.value = round(figures.value + value, _DIGITS)
    figures.credited_value = round(figures.credited_value + credited * value, _DIGITS)


def _period(totals: pa.Table, asked: ResultsQuery) -> ResultsPeriod:
    table = _within(totals, asked)
    table = table.append_column("credited", pc.is_valid(table["scenario"]))
    table = summed([table.select([asked.by, "type", "credited", "count", "value"])])
    table = table.sort_by([(asked.by, "ascending"), ("type", "ascending")])
    rows: dict[object, ResultsRow] = {}
    total = Figures()
    for key, *amounts in zip(*table.to_pydict().values(), strict=True):
        if key not in rows:
            rows[key] = ResultsRow(**{asked.by: key})
        _add(rows[key], *amounts)
        _add(total, *amounts)
    return ResultsPeriod(asked.first, asked.last, list(rows.values()), total)


def _before(asked: ResultsQuery) -> ResultsQuery:
    first = max(1, 2 * asked.first.toordinal() - asked.last.toordinal() - 1)
    return asked._replace(first=date.fromordinal(first), last=asked.first - timedelta(1))


def _stored_items(summaries: Summaries, asked: ResultsQuery) -> Iterator[pa.Table]:
    """The first and the last month by day, and those between them as wholes."""
    first, last = np.datetime64(asked.first, "M"), np.datetime64(asked.last, "M")
    for month in {first, last}:
        yield from (_within(table, asked) for table in summaries.part(str(month)))
    if first + 1 < last:
        between = asked._replace(first=(first + 1).item(), last=(last - 1).item())
        yield from (_within(table, between) for table in summaries.part(MONTHS))


def _best(items: pa.Table, by: str) -> list[ItemResult]:
    items = items.filter(pc.greater(items[by], 10.0**-_DIGITS))
    best = items.sort_by([(by, "descending"), ("item_id", "ascending")]).slice(0, TOP).to_pylist()
    return [ItemResult(one["item_id"], None, one["count"], round(one["value"], _DIGITS)) for one in best]


def _report(registry: Registry, logged: pa.Table, asked: ResultsQuery) -> ResultsReply:
    summaries = Summaries(registry)
    is_behind = len(summaries.uncounted) > 1
    entries = summaries.entries(next(iter(summaries.uncounted), []))
    totals, new_items, _ = summaries.counted(entries if is_behind else [*entries, logged])
    tables = _within(new_items, asked), *_stored_items(summaries, asked)
    items = summed(table.select(["item_id", "count", "value"]) for table in tables)
    return ResultsReply(
        **asdict(_period(totals, asked)),
        previous=_period(totals, _before(asked)),
        most_recommended=_best(items, "count"),
        best_earning=_best(items, "value"),
        empty_searches=most_searched(registry, asked),
        warning=BEHIND if is_behind else None,
    )


def _logged(lines: bytes) -> pa.Table:
    """In parts, since parsing holds the GIL and the worker has requests to answer."""
    file, tables = io.BytesIO(lines), [to_table(b"").select(EVENT_COLUMNS)]
    while part := file.read(_PART_BYTES) + file.readline():
        tables.append(to_table(part).select(EVENT_COLUMNS))
    return pa.concat_tables(tables)


def report(registry: Registry, log_lines: bytes, asked: ResultsQuery) -> ResultsReply:
    """Items come without titles. Read the log first: an entry that is archived meanwhile is then in both."""
    logged = _logged(log_lines)
    try:
        return _report(registry, logged, asked)
    except ConflictError:
        return _report(registry, logged, asked)
    finally:
        pa.default_memory_pool().release_unused()
