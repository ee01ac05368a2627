"""Turn logged events into training rows.

An impression is a row unless another event answers it. Any other event is a row at its own time, which is
where the live history has it. `reelrank.events` says what each type means.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import InputError
from reelrank.events import IMPRESSION, is_click, type_names
from reelrank.features.schema import Schema
from reelrank.state import Period
from reelrank_training.arrays import Flags, Floats
from reelrank_training.data.sql import BATCH_ROWS, connect
from reelrank_training.data.table import counted
from reelrank_training.retrain.entries import stored_features
from reelrank_training.retrain.settings import Settings

# Windows, not a join, which would be quadratic where one user sees one item very often.
_MATCH = """
WITH once AS (
    SELECT received_at, event_id, user_id, item_id, type, timestamp, rating, context, request_id,
        value, order_id, position,
        type = $impression AS shown, request_id IS NULL AS bare
    FROM events
    QUALIFY row_number() OVER (PARTITION BY event_id, user_id, item_id, type ORDER BY received_at) = 1
), paired AS (
    SELECT *,
        NOT bare AND bool_or(NOT shown) OVER request AS answered_by_id,
        NOT bare AND bool_or(shown) OVER request AS shown_by_id,
        CASE WHEN bare THEN min(timestamp) FILTER (NOT shown) OVER later
            ELSE min(timestamp) FILTER (NOT shown AND bare) OVER later END AS answered_at,
        CASE WHEN NOT bare THEN min(position) FILTER (shown) OVER request END AS request_position,
        CASE WHEN NOT bare THEN max(context) FILTER (shown) OVER request END AS request_context,
        CASE WHEN bare THEN max((timestamp, context, position)) FILTER (shown) OVER earlier
            ELSE max((timestamp, context, position)) FILTER (shown AND bare) OVER earlier END AS last_shown
    FROM once
    WINDOW request AS (PARTITION BY user_id, item_id, request_id),
        later AS (PARTITION BY user_id, item_id ORDER BY timestamp DESC),
        earlier AS (PARTITION BY user_id, item_id ORDER BY timestamp)
)
SELECT received_at, user_id, item_id, type, timestamp, rating, value, order_id, shown,
    coalesce(timestamp - last_shown[1] <= $window, false) AS just_shown,
    just_shown OR NOT bare AS prompted,
    shown OR just_shown OR shown_by_id AS had_impression,
    coalesce(position, request_position, CASE WHEN just_shown THEN last_shown[3] END) AS position,
    -- Were only the non-clicks to have a context, its absence would give the label away.
    CASE WHEN shown THEN context ELSE json_merge_patch(
        coalesce(request_context, CASE WHEN just_shown THEN last_shown[2] END, '{}'), coalesce(context, '{}')
    )::VARCHAR END AS context
FROM paired
WHERE NOT (shown AND (answered_by_id OR coalesce(answered_at - timestamp <= $window, false)))
ORDER BY received_at, event_id, user_id, item_id, shown, type, rating
"""
_COPIED = ("user_id", "item_id", "type", "timestamp", "rating", "value", "order_id", "position")


class EventRows(NamedTuple):
    """`interactions` has a `Dataset`'s columns, always with timestamps, in order of arrival."""

    interactions: pa.Table
    received_at: Floats
    # Whether a row answers something that the user was shown.
    prompted: Flags
    notes: list[str]


class Offered(NamedTuple):
    """Which items may be in the catalogue. Anyone who has a page's event key can make up an id."""

    listed: pa.Array
    # Without an items file, a backend's event lists its item.
    by_events: bool


def event_rows(
    events: pa.Table,
    schema: Schema,
    ignored: Sequence[Period],
    offered: Offered,
    settings: Settings,
    now: float,
) -> EventRows:
    notes: list[str] = []
    for period in ignored:
        received = np.asarray(events["received_at"])
        inside = (period.start <= received) & (received <= period.end)
        events = events.filter(~inside)
        notes.append(f"ignored {counted(int(inside.sum()), 'event')} received in {period}")
    known = np.asarray(pc.is_in(events["item_id"], offered.listed))
    if offered.by_events:
        trusted = events["item_id"].filter(pc.invert(events["public"].fill_null(False)))
        known = known | np.asarray(pc.is_in(events["item_id"], pc.unique(trusted)))
    if not known.all():
        unlisted = counted(len(pc.unique(events["item_id"].filter(~known))), "item")
        notes.append(
            f"left out {counted(int((~known).sum()), 'event')} about {unlisted} "
            "that the catalogue does not list; they count once a file or a PUT lists the item"
        )
        events = events.filter(known)
    with connect() as connection:
        connection.register("events", events)
        matched = connection.sql(_MATCH, params={"window": settings.click_window, "impression": IMPRESSION})
        rows = matched.to_arrow_reader(BATCH_ROWS).read_all()

    waiting = np.asarray(rows["shown"]) & (np.asarray(rows["received_at"]) > now - settings.impression_wait)
    if count := int(waiting.sum()):
        notes.append(
            f"{counted(count, 'impression')} of the last {settings.impression_wait:g} s may still get a "
            "click, and will count in a later run (see --impression-wait)"
        )
    unfit = np.isin(np.asarray(rows["rating"]), _unfit_ratings(rows["rating"], schema))
    if count := int(unfit.sum()):
        notes.append(f"left out {counted(count, 'rating')}, which this model's scale does not have")
    foreign = ~np.asarray(pc.is_in(rows["type"], pa.array(type_names(schema).values())))
    if count := int(foreign.sum()):
        notes.append(f"left out {counted(count, 'event')} of a type that this model does not have")
    rows = rows.filter(~(waiting | unfit | foreign))

    ratings = np.asarray(rows["rating"])
    likes = [name for name in type_names(schema).values() if is_click(schema, name, None)]
    is_like = np.asarray(pc.is_in(rows["type"], pa.array(likes, pa.string())))
    clicked = np.where(np.isnan(ratings), is_like, ratings >= (schema.click_threshold or 0))
    # Clicks from a client that reports no impressions would teach that everything is clicked.
    labelled = schema.feedback != "click" or pc.any(rows["shown"]).as_py() is True
    columns = {name: rows[name] for name in _COPIED}
    columns |= {"clicked": pa.array(clicked, pa.bool_()), "shown": rows["had_impression"]}
    columns |= {"labelled": pa.repeat(labelled, len(rows))} | stored_features(
        rows["context"], schema, "context"
    )
    return EventRows(pa.table(columns), np.asarray(rows["received_at"]), np.asarray(rows["prompted"]), notes)


def _unfit_ratings(ratings: pa.ChunkedArray, schema: Schema) -> list[float]:
    """They were accepted under an earlier version, which was fitted on other data."""
    unfit = []
    for rating in pc.unique(ratings).drop_null().to_pylist():
        try:
            schema.checked_rating(rating)
        except InputError:
            unfit.append(rating)
    return unfit
