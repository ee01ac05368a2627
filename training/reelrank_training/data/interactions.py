"""Read the log of who saw, clicked or rated what, and decide which rows are clicks."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank.events import IMPRESSION
from reelrank.features.schema import Feedback, Schema
from reelrank_training.data.context import context_names
from reelrank_training.data.dataset import Reading
from reelrank_training.data.evidence import find_by_evidence
from reelrank_training.data.features import FileCells, feature_columns
from reelrank_training.data.identity import with_real_ids
from reelrank_training.data.orders import one_item_a_row, without_undone
from reelrank_training.data.outcomes import NO, YES, are_counts
from reelrank_training.data.roles import EVENT_ROLES, LogRoles, missing_column
from reelrank_training.data.sources import ID_ROLES, IGNORE, Role, setting
from reelrank_training.data.table import Column, TextTable, plain_ids, sample
from reelrank_training.data.times import unix_seconds, without_late_times
from reelrank_training.data.values import numbers

DEFAULT_THRESHOLD = 4.0
DEFAULT_SCALE_TOP = 5.0
WITH_SCALE = r"(?i)^(?P<rating>[\d.,]+) ?(?:(?:/|out of) ?(?P<top>\d+))? ?(?:stars?)?$"
# Shops lose about a quarter of their rows to guests without an id.
MOST_LOST_SHARE, FEW_ROWS = 0.3, 10


class Labels(NamedTuple):
    feedback: Feedback
    rating: pa.ChunkedArray
    clicked: pa.ChunkedArray
    threshold: float | None = None
    rating_range: tuple[float, float] | None = None


def _no_ratings(count: int) -> pa.ChunkedArray:
    return pa.chunked_array([pa.nulls(count, pa.float64())])


def _without_scale(column: Column) -> Column:
    """`4 stars`, `4/5` and `4.0 out of 5 stars` are 4, unless the scale differs between rows."""
    parts = pc.extract_regex(column.cells, WITH_SCALE)
    if len(set(pc.unique(pc.struct_field(parts, "top")).to_pylist()) - {"", None}) > 1:
        return column
    return replace(column, values=pc.coalesce(pc.struct_field(parts, "rating"), column.cells))


def from_ratings(column: Column, threshold: float | None) -> Labels:
    ratings = numbers(column)
    if pc.any(column.unread(ratings)).as_py():
        ratings = numbers(_without_scale(column))
    column.refuse(column.unread(ratings), "is not a number")
    span = pc.min_max(ratings).as_py()
    if threshold is None and are_counts(np.asarray(sample(ratings).drop_null()), "rating"):
        remedy = setting("data.columns", "value", column.name)
        raise DataError(
            f"{column} holds counts. Name it as an amount in the config, not as a rating:{remedy}"
        )
    if threshold is None:
        column.refuse(
            pc.greater(ratings, DEFAULT_SCALE_TOP),
            f"is above 5, and ratings run from {span['min']:g} to {span['max']:g}; "
            "pass --click-threshold with the lowest rating that counts as a click",
        )
        threshold = DEFAULT_THRESHOLD
    if not math.isfinite(threshold):
        raise DataError("--click-threshold must be a finite number")
    # A row without a rating is an event of another type.
    clicked = pc.greater_equal(ratings, threshold).fill_null(True)
    return Labels("rating", ratings, clicked, float(threshold), (span["min"], span["max"]))


def from_clicks(column: Column) -> Labels:
    words = pc.replace_substring_regex(pc.utf8_lower(column.cells), r"[.,]0+$", "")
    clicked = pc.is_in(words, pa.array(YES))
    unknown = pc.invert(pc.or_(clicked, pc.is_in(words, pa.array(NO))))
    column.refuse(
        unknown,
        "is not a click label; use 1 or 0, true or false, or yes or no. Under [data.columns], set "
        f'clicked = "" if this column is a feature, or rating = "{column.name}" if it is a rating',
    )
    return Labels("click", _no_ratings(len(clicked)), clicked)


def all_positive(count: int) -> Labels:
    return Labels("positive", _no_ratings(count), pa.chunked_array([np.ones(count, bool)]))


def require_both_classes(column: Column, labels: Labels) -> None:
    clicks = pc.sum(labels.clicked).as_py()
    if 0 < clicks < len(labels.clicked):
        return
    if labels.rating_range:
        low, high = labels.rating_range
        remedy = (
            f"ratings run from {low:g} to {high:g} and a click is {labels.threshold:g} or more; "
            "choose another --click-threshold"
        )
    else:
        remedy = "add rows of the other class"
    if clicks:
        remedy += ", or remove the column to train on positives only"
    rows = f"{column.table.row(0)} to {column.table.row(-1)}"
    raise DataError(
        f"{column}, {rows}: one class only, {'every' if clicks else 'no'} row is a click; {remedy}"
    )


def _unrated_notes(column: Column, labels: Labels, reading: Reading) -> list[str]:
    """Book and anime sites write 0 or -1 for "had it, and gave no rating". It then outnumbers the worst."""
    if not labels.rating_range or labels.rating_range[0] > 0 or labels.rating_range[1] < DEFAULT_SCALE_TOP:
        return []
    ratings, counts = np.unique(sample(labels.rating).drop_null(), return_counts=True)
    if len(ratings) < 3 or ratings[1] <= 0 or counts[0] <= counts[1]:
        return []
    remedy = column.as_missing(pc.equal(labels.rating, ratings[0]))
    note = (
        f"warning: {column}: {counts[0] / counts.sum():.0%} of the ratings are {ratings[0]:g}, and count as "
        f'the worst. If that means "not rated", add to the config:{remedy}'
    )
    return [note] if reading.config.missing_in(column.name) is None else []


class Log(NamedTuple):
    """`schema` has the context features only; `titles` is the log's own title column, if any."""

    schema: Schema
    interactions: pa.Table
    titles: pa.ChunkedArray | None


def _label_role(roles: dict[Role, str], threshold: float | None, reading: Reading) -> Role | None:
    schema = reading.schema
    if schema and schema.target:
        return None
    if schema and schema.feedback != "positive":
        return "rating" if schema.feedback == "rating" else "clicked"
    wants_ratings = threshold is not None or reading.config.columns.get("rating")
    if not schema and (wants_ratings or ("rating" in roles and "clicked" not in roles)):
        return "rating"
    return "clicked" if "clicked" in roles else None


def _label_notes(file: str, roles: dict[Role, str], label: Role | None) -> list[str]:
    if label is None and "type" not in roles:
        return [
            f"{file}: no column of ratings or clicks was found, so every row is a click; "
            "if there is one, name it under [data.columns]"
        ]
    if label and "rating" in roles and "clicked" in roles:
        other = roles["clicked" if label == "rating" else "rating"]
        return [f"{file}: the label is {roles[label]!r}; left out {other!r}, which would give it away"]
    return []


def _complete_rows(table: TextTable, needed: dict[Role, str], reading: Reading) -> TextTable:
    total = len(table.cells) + table.lost
    empty, emptiest, name = max((table.cells[name].null_count, role, name) for role, name in needed.items())
    table = table.skip_without(list(needed.values()), reading.notes)
    if table.lost > max(FEW_ROWS, MOST_LOST_SHARE * total) and not reading.config.skip_incomplete:
        cause = f"have no {name!r}" if 2 * empty > table.lost else "are incomplete"
        remedy = f"To fit on the others alone, add to the config:{setting('data', 'skip_incomplete', True)}"
        if emptiest not in ID_ROLES and 2 * empty > table.lost:
            without = setting("data.columns", emptiest, "") + setting("data.context", name, IGNORE)
            remedy += f"\n\nTo fit on all rows, without that column:{without}"
        reading.doubt(
            f"{table.file}: only {len(table.cells):,} of {total:,} rows can be "
            f"used, since too many {cause}.\n{remedy}"
        )
    return table


def _unrated(table: TextTable, roles: dict[Role, str]) -> pa.ChunkedArray:
    """Rows that lack a rating although they have no type, or one that mostly has a rating."""
    types, rated = table.column(roles["type"]).cells, pc.is_valid(table.cells[roles["rating"]])
    shares = pa.table({"type": types, "rated": rated}).group_by("type").aggregate([("rated", "mean")])
    rating_types = shares.filter(pc.field("rated_mean") >= 0.5)["type"]
    return pc.and_not(pc.or_(pc.is_in(types, rating_types), pc.is_null(types)), rated)


def _event_column(column: Column, role: Role, notes: list[str]) -> pa.ChunkedArray:
    if role in ("type", "order_id"):
        return plain_ids(column.cells)
    values = FileCells(column, "context", notes).numbers()
    if role == "value":
        return values
    is_place = pc.and_(
        pc.equal(pc.floor(values), values), pc.and_(pc.greater_equal(values, 0), pc.less(values, 2**31))
    )
    column.refuse(pc.invert(is_place), "is not a position, which is a whole number from 1")
    if from_zero := pc.min(values).as_py() == 0:
        notes.append(f"{column}: counts from 0, so 1 was added to every position")
    return pc.add(values.cast(pa.int64()), int(from_zero))


def _usable_rows(roles: LogRoles, label: Role | None, needed: list[Role]) -> TextTable:
    table, reading, names = one_item_a_row(roles.table, roles), roles.reading, roles.names
    if "order_id" in names:
        shared = [
            names[role] for role in ("user_id", "timestamp", "time_of_day", "visitor_id") if role in names
        ]
        table = table.spread(names["order_id"], [*shared, *roles.others], always=shared)
    for role in ID_ROLES:
        table = with_real_ids(table, roles, role, has_clicks=label == "clicked")
    table = without_undone(table, roles, is_labelled=bool(label))
    if not len(table.cells):
        raise DataError(f"{table.file}: no row is left. {reading.notes[-1]}")
    # Among several types of event, only some have a rating.
    if label == "rating" and "type" in names:
        table = table.skip(_unrated(table, names), f"with no {names['rating']!r}", reading.notes)
        needed = [role for role in needed if role != "rating"]
    return _complete_rows(table, {role: names[role] for role in needed}, reading)


def _chosen_rows(columns: dict[str, pa.ChunkedArray], label: Role | None) -> pa.ChunkedArray | None:
    """Whether each row is a click, in a log that also holds what was shown and not chosen."""
    if label is None and "type" in columns:
        chosen = pc.not_equal(pc.utf8_lower(columns["type"]), IMPRESSION)
        return None if pc.all(chosen).as_py() else chosen
    return columns["clicked"] if label == "clicked" else None


def read_log(found: LogRoles, threshold: float | None, reading: Reading) -> Log:
    schema, notes, roles = reading.schema, reading.notes, found.names
    if schema is None:
        find_by_evidence(found, threshold)
    label = _label_role(roles, threshold, reading)
    timed = schema.timed if schema else "timestamp" in roles
    needed: list[Role] = [*ID_ROLES]
    needed += [role for role in (label, "timestamp" if timed else None) if role]
    if schema.target if schema else label is None and "type" in roles:
        needed.append("type")
    for role in (role for role in needed if role not in roles):
        reason = ", which the model was fitted with" if schema else ", which --click-threshold applies to"
        raise missing_column(found.table, role, reason=reason)
    table = _usable_rows(found, label, needed)
    of = {role: table.column(name) for role, name in roles.items()}

    columns: dict[str, pa.ChunkedArray] = {role: of[role].values for role in ID_ROLES}
    if timed:
        seconds = unix_seconds(of["timestamp"], of.get("time_of_day"), reading)
        columns["timestamp"] = without_late_times(of["timestamp"], seconds, notes)
    if label and not schema and of[label].values.null_count == len(table.cells):
        raise DataError(
            f"{of[label]}: no row has a value; add to the config:{setting('data.columns', label, '')}"
        )
    if label == "rating":
        labels = from_ratings(of[label], schema.click_threshold if schema else threshold)
    else:
        labels = from_clicks(of[label]) if label else all_positive(len(table.cells))
    if schema is None:
        notes += _label_notes(table.file, roles, label)
        if label:
            require_both_classes(of[label], labels)
            notes += _unrated_notes(of[label], labels, reading)
    columns |= {"rating": labels.rating, "clicked": labels.clicked}
    columns |= {role: _event_column(of[role], role, notes) for role in EVENT_ROLES if role in of}
    for role, column in of.items():
        if role in ("rating", "clicked") and role != label:
            reading.record("context", column, IGNORE, "it would give the label away")
        else:
            reading.record("context", column, role, found.reasons.get(role, "its name"))

    context = context_names(table, found, _chosen_rows(columns, label))
    features = feature_columns(table, context, "context", reading)
    decided = {str(role): name for role, name in roles.items()} | found.decided
    scale = labels.threshold, labels.rating_range
    return Log(
        Schema(tuple(features), labels.feedback, timed, *scale, columns=decided),
        pa.table({**columns, **{feature.key: values for feature, values in features.items()}}),
        of["title"].cells if "title" in of else None,
    )
