"""Read the log of who saw, clicked or rated what, and decide which rows are clicks."""

import math
from typing import NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank.features.schema import Feedback, Schema
from reelrank.features.times import SECONDS_TO_1973
from reelrank_training.data.features import feature_columns
from reelrank_training.data.files import File
from reelrank_training.data.reader import check_ids, read_table, required_name
from reelrank_training.data.sources import DataConfig, Role, Sources, find_name, role_names
from reelrank_training.data.table import Column, TextTable
from reelrank_training.data.values import numbers, unix_seconds

DEFAULT_THRESHOLD = 4.0
DEFAULT_SCALE_TOP = 5.0
YES = pa.array(["1", "true", "yes", "t", "y"])
NO = pa.array(["0", "-1", "false", "no", "f", "n"])

ID_ROLES: tuple[Role, ...] = ("user_id", "item_id")


class Labels(NamedTuple):
    feedback: Feedback
    rating: pa.ChunkedArray
    clicked: pa.ChunkedArray
    threshold: float | None = None
    rating_range: tuple[float, float] | None = None


def _no_ratings(count: int) -> pa.ChunkedArray:
    return pa.chunked_array([pa.nulls(count, pa.float64())])


def from_ratings(column: Column, threshold: float | None) -> Labels:
    ratings = numbers(column)
    column.refuse(pc.is_null(ratings), "is not a number")
    span = pc.min_max(ratings).as_py()
    if threshold is None:
        column.refuse(
            pc.greater(ratings, DEFAULT_SCALE_TOP),
            f"is above 5, and ratings run from {span['min']:g} to {span['max']:g}; "
            "pass --click-threshold with the lowest rating that counts as a click",
        )
        threshold = DEFAULT_THRESHOLD
    if not math.isfinite(threshold):
        raise DataError("--click-threshold must be a finite number")
    clicked = pc.greater_equal(ratings, threshold)
    return Labels("rating", ratings, clicked, float(threshold), (span["min"], span["max"]))


def from_clicks(column: Column) -> Labels:
    words = pc.replace_substring_regex(pc.utf8_lower(column.cells), r"[.,]0+$", "")
    clicked = pc.is_in(words, YES)
    unknown = pc.invert(pc.or_(clicked, pc.is_in(words, NO)))
    column.refuse(
        unknown,
        "is not a click label; use 1 or 0, true or false, or yes or no, "
        'or set clicked = "" under [data.columns] if this column is a feature',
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


class Log(NamedTuple):
    """`schema` has the context features only; `titles` is the log's own title column, if any."""

    schema: Schema
    interactions: pa.Table
    titles: pa.ChunkedArray | None


def _find_roles(table: TextTable, config: DataConfig) -> dict[Role, str]:
    roles: dict[Role, str] = {}
    # What the config says about a column outranks what its name suggests.
    spoken_for = [*config.columns.values(), *config.context]
    free = [name for name in table.names if not find_name([name], spoken_for)]
    for role in get_args(Role):
        names = role_names(role, config.columns)
        if role in ID_ROLES or (role != "title" and config.columns.get(role)):
            roles[role] = required_name(table, role, names)
        elif name := find_name(names, table.names if role in config.columns else free):
            roles[role] = name
    if len(set(roles.values())) < len(roles):
        raise DataError(f"{table.file}: one column has two roles in {roles}; correct [data.columns]")
    return roles


def _label_role(roles: dict[Role, str], sources: Sources, schema: Schema | None) -> Role | None:
    if schema and schema.feedback != "positive":
        return "rating" if schema.feedback == "rating" else "clicked"
    wants_ratings = sources.click_threshold is not None or sources.overrides.columns.get("rating")
    if not schema and (wants_ratings or ("rating" in roles and "clicked" not in roles)):
        return "rating"
    return "clicked" if "clicked" in roles else None


def _labels(table: TextTable, name: str | None, role: Role | None, threshold: float | None) -> Labels:
    if name is None:
        return all_positive(len(table.cells))
    column = table.column(name)
    return from_ratings(column, threshold) if role == "rating" else from_clicks(column)


def _label_notes(file: str, roles: dict[Role, str], label: Role | None) -> list[str]:
    if label is None:
        return [
            f"{file}: no column of ratings or clicks was found, so every row is a click; "
            "if there is one, name it under [data.columns]"
        ]
    if "rating" in roles and "clicked" in roles:
        other = roles["clicked" if label == "rating" else "rating"]
        return [f"{file}: the label is {roles[label]!r}; left out {other!r}, which would give it away"]
    return []


def read_log(file: File, sources: Sources, schema: Schema | None, notes: list[str]) -> Log:
    config = sources.overrides
    table = read_table(file, {role: role_names(role, config.columns) for role in ID_ROLES}, config, notes)
    roles = _find_roles(table, config)
    label = _label_role(roles, sources, schema)
    timed = schema.timed if schema else "timestamp" in roles
    needed: list[Role] = [*ID_ROLES]
    needed += [role for role in (label, "timestamp" if timed else None) if role]
    reason = ", which the model was fitted with" if schema else ", which --click-threshold applies to"
    names = [roles.get(role) or required_name(table, role, [role], reason) for role in needed]
    roles |= dict(zip(needed, names, strict=True))
    table = table.skip_without(names, notes)

    columns: dict[str, pa.ChunkedArray] = {}
    for role in ID_ROLES:
        check_ids(table.column(roles[role]))
        columns[role] = table.cells[roles[role]]
    if timed:
        columns["timestamp"] = unix_seconds(table.column(roles["timestamp"]), config)
        if pc.max(columns["timestamp"]).as_py() < SECONDS_TO_1973:
            notes.append(f"warning: {table.column(roles['timestamp'])}: every time lies before 1974")
    threshold = schema.click_threshold if schema else sources.click_threshold
    labels = _labels(table, roles[label] if label else None, label, threshold)
    if schema is None:
        notes += _label_notes(table.file, roles, label)
        if label:
            require_both_classes(table.column(roles[label]), labels)

    others = [name for name in table.names if name not in roles.values()]
    features = feature_columns(table, others, "context", config, schema, notes)
    columns |= {"rating": labels.rating, "clicked": labels.clicked}
    return Log(
        Schema(tuple(features), labels.feedback, timed, labels.threshold, labels.rating_range),
        pa.table({**columns, **{feature.key: values for feature, values in features.items()}}),
        table.column(roles["title"]).cells if "title" in roles else None,
    )
