"""Give each event the list that led to it, and the money that it brings or takes back.

An event with a request id belongs to that list. One without belongs to the last list in which its user acted
on the item or, failing that, was shown it. A return belongs where its order did.
"""

from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from reelrank.archive.merges import with_owners
from reelrank.archive.parquet import coded
from reelrank.events import IMPRESSION, PURCHASE, RETURN, takes_back
from reelrank.experiments.counters import revenue_sign
from reelrank.features.schema import Schema
from reelrank.results.replies import CREDIT_DAYS, RETURN_DAYS
from reelrank.state import OURS

DAY = 24 * 3600
# What this reads of a log entry, and what it keeps of an order for a later return.
EVENT_COLUMNS = ["kind", "event_id", "user_id", "item_id", "order_id", "timestamp", "received_at", "value"]
EVENT_COLUMNS += ["type", "request_id", "variant", "into", "until", "public", "unlisted"]
ORDER_COLUMNS = ["user_id", "item_id", "order_id", "timestamp", "received_at", "value", "scenario"]
_PAIR = ["user_id", "item_id"]

Mask = NDArray[np.bool_]


def _mask(column: pa.ChunkedArray) -> Mask:
    return np.asarray(pc.fill_null(column, False).to_numpy())


def _keys(table: pa.Table, names: Sequence[str]) -> pa.ChunkedArray:
    """Null where any part is."""
    return pc.binary_join_element_wise(*(table[name] for name in names), "\0")


def _latest(earlier: pa.Table, events: pa.Table, same: Sequence[str], days: int) -> NDArray[np.int64]:
    """For each event, the row of the last earlier one within `days` that has the `same` values, or -1."""
    keys = pa.chunked_array([*_keys(earlier, same).chunks, *_keys(events, same).chunks], pa.string())
    codes = pc.fill_null(keys.combine_chunks().dictionary_encode().indices, -1).to_numpy()
    times = np.concatenate([earlier["timestamp"].to_numpy(), events["timestamp"].to_numpy()])
    # The sort is stable, so at equal times the earlier table's row comes first.
    order = np.lexsort((times, codes))
    last = order[np.maximum.accumulate(np.where(order < len(earlier), np.arange(len(order)), 0))]
    fits = (last < len(earlier)) & (codes[last] == codes[order]) & (codes[order] >= 0)
    found = np.empty_like(order)
    found[order] = np.where(fits & (times[order] - times[last] <= days * DAY), last, -1)
    return found[len(earlier) :]


def _first_of_each(events: pa.Table) -> pa.Table:
    codes = events["event_id"].combine_chunks().dictionary_encode().indices.to_numpy()
    # Codes are given out in order of first appearance.
    return events.filter(np.diff(np.maximum.accumulate(codes), prepend=-1) > 0)


def _is_foreign(events: pa.Table) -> Mask:
    return _mask(pc.not_equal(events["variant"], OURS))


def _is_shown(events: pa.Table) -> Mask:
    return _mask(pc.equal(events["type"], IMPRESSION))


def _names_a_list(events: pa.Table) -> Mask:
    labelled = _mask(pc.is_valid(events["variant"])) & _is_shown(events)
    return _mask(pc.is_valid(events["request_id"])) | _is_foreign(events) | labelled


def _own_scenarios(events: pa.Table, known: Collection[str]) -> pa.Array:
    """A client can write anything into a request id, so only known scenarios get rows of their own."""
    names = pc.replace_substring_regex(
        pc.fill_null(events["request_id"], ""), "^[^~]*~?", "", max_replacements=1
    )
    names = pc.if_else(pc.is_in(names, pa.array(list(known), pa.string())), names, "")
    return pc.if_else(_names_a_list(events) & ~_is_foreign(events), names, None).combine_chunks()


def _replaced(
    column: pa.Array, rows: NDArray[np.int64], found: NDArray[np.int64], source: pa.Array
) -> pa.Array:
    """`rows` rise. Each takes the value at `found` in the source, unless that is -1."""
    changed = np.zeros(len(column), bool)
    changed[rows[found >= 0]] = True
    return pc.replace_with_mask(column, changed, source.take(found[found >= 0]))


def _only_events(entries: pa.Table) -> pa.Table:
    return entries.filter(pc.equal(entries["kind"], "event"))


def merges_in(entries: pa.Table) -> pa.Table:
    return entries.filter(pc.equal(entries["kind"], "merged_into"))


def _signs(events: pa.Table, schema: Schema) -> NDArray[np.int64]:
    """1 for an order and -1 for a return, also for one that was logged as an order below 0."""
    codes, types = coded(events["type"])
    signs = np.array([revenue_sign(schema, name) for name in types], int)[codes]
    could_take_back = np.array([takes_back(schema, name, -1) for name in types], bool)[codes]
    return np.where(could_take_back & _mask(pc.less(events["value"], 0)), -1, signs)


def _with_scenarios(events: pa.Table, touches: pa.Table, seeking: Mask, known: Collection[str]) -> pa.Table:
    scenarios, rows = _own_scenarios(events, known), np.flatnonzero(seeking)
    # In this order, so that a list that was acted on overrules one that only showed the item.
    for some in touches.filter(_is_shown(touches)), touches.filter(~_is_shown(touches)):
        found = _latest(some, events.take(rows), _PAIR, CREDIT_DAYS)
        scenarios = _replaced(scenarios, rows, found, _own_scenarios(some, known))
    return events.append_column("scenario", scenarios)


def _with_returns(events: pa.Table, is_return: Mask, orders: pa.Table) -> pa.Table:
    """A return without a value takes back all of its order's."""
    rows, returns = np.flatnonzero(is_return), events.filter(is_return)
    named = _latest(orders, returns, [*_PAIR, "order_id"], RETURN_DAYS)
    found = np.where(named >= 0, named, _latest(orders, returns, _PAIR, RETURN_DAYS))
    unvalued = np.where(_mask(pc.is_null(returns["value"])), found, -1)
    columns = {name: events[name].combine_chunks() for name in events.column_names}
    scenarios = _replaced(columns["scenario"], rows, found, orders["scenario"].combine_chunks())
    values = _replaced(columns["value"], rows, unvalued, orders["value"].combine_chunks())
    return pa.table(
        columns
        | {
            "scenario": scenarios,
            "value": pc.if_else(is_return, pc.negate(pc.abs(values)), values),
            "type": pc.if_else(is_return, RETURN, columns["type"]),
        }
    )


def credited(
    entries: pa.Table,
    earlier: Iterable[pa.Table],
    earlier_orders: Callable[[], list[pa.Table]],
    schema: Schema,
    known: Collection[str],
) -> tuple[pa.Table, pa.Table]:
    """The events that are new, each with its `scenario` and its net `value`; and the orders among them.

    `earlier` holds the entries of the days before, which have been counted already. The newest come first,
    so that a log-in is known before the lists that the visitor saw.
    """
    merges = merges_in(entries)
    events = with_owners(_first_of_each(_only_events(entries)), merges)
    wanted = pc.unique(_keys(events.filter(~_names_a_list(events) & ~_is_shown(events)), _PAIR))

    def touches_in(table: pa.Table) -> pa.Table:
        table = table.filter(_names_a_list(table) & _mask(pc.is_in(_keys(table, _PAIR), wanted)))
        return table.filter(_signs(table, schema) >= 0)

    touches = []
    for older in earlier:
        merges = pa.concat_tables([merges, merges_in(older)])
        table = with_owners(_only_events(older), merges)
        # The store refuses a repeat, but not after it has lost its contents, and archiving may repeat one.
        events = events.filter(~_mask(pc.is_in(events["event_id"], table["event_id"].combine_chunks())))
        touches.append(touches_in(table))
    signs = _signs(events, schema)
    seeking = ~_names_a_list(events) & ~_is_shown(events) & (signs >= 0)
    events = _with_scenarios(events, pa.concat_tables([*touches, touches_in(events)]), seeking, known)
    # Anyone can send an event with an event key, so it neither brings money nor takes any back.
    signs = np.where(_mask(events["public"]), 0, signs)
    values = pc.if_else(signs != 0, events["value"], None)
    events = events.set_column(events.column_names.index("value"), "value", values)
    is_order = (signs > 0) & _mask(pc.or_(pc.is_valid(values), pc.equal(events["type"], PURCHASE)))
    orders = events.filter(is_order).select(ORDER_COLUMNS)
    if (signs < 0).any():
        all_orders = pa.concat_tables([*(with_owners(one, merges) for one in earlier_orders()), orders])
        events = _with_returns(events, signs < 0, all_orders)
    return events, orders
