"""Read a data set from its sources."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from reelrank.errors import DataError
from reelrank.features.kinds.list import LIST_SEPARATOR
from reelrank.features.schema import Schema
from reelrank_training.data.dataset import Dataset, Reading
from reelrank_training.data.feedback import feedback_notes, with_event_types
from reelrank_training.data.files import File, files_at
from reelrank_training.data.interactions import Log, read_log
from reelrank_training.data.movielens import find_layout
from reelrank_training.data.profiles import read_profiles, with_titles
from reelrank_training.data.reader import read_table
from reelrank_training.data.roles import LogRoles
from reelrank_training.data.sources import DataConfig, Role, Sources, find_name, name_words
from reelrank_training.data.table import TextTable, sample

# What lies beside the tables of an export.
NO_TABLE = r"(readme|licen).*|.*manifest(\.json)?|.*\.(crc|md|toml|ya?ml|sql|py|ipynb|pdf|metadata)"
LEAK_AUC = 0.98
LEAST_PER_CLASS = 8
MOST_BINS = 100
_NO_LOG = Log(
    Schema((), "positive", timed=True, columns={"user_id": "user_id", "item_id": "item_id"}),
    pa.schema(
        {
            "user_id": "string",
            "item_id": "string",
            "timestamp": "double",
            "rating": "double",
            "clicked": "bool",
        }
    ).empty_table(),
    titles=None,
)


def _groups(values: pa.ChunkedArray) -> NDArray[np.intp]:
    """A group per category or range of numbers. Being missing is one too, and often the leak."""
    if pa.types.is_floating(values.type):
        bins = min(MOST_BINS, int(len(values) ** 0.5))
        edges = pc.quantile(values, np.linspace(0, 1, bins), interpolation="lower").drop_null().to_numpy()
        numbers = values.to_numpy()
        return np.where(np.isnan(numbers), len(edges) + 1, np.searchsorted(edges, numbers))
    if pa.types.is_list(values.type):
        values = pc.binary_join(values, LIST_SEPARATOR)
    return np.asarray(pc.index_in(values, pc.unique(values)), np.intp)


def leak_warnings(file: str, interactions: pa.Table, schema: Schema) -> list[str]:
    """Click rates come from half of the rows and are judged on the rest, so rare values prove nothing."""
    rows = sample(interactions)
    clicked = rows["clicked"].to_numpy()
    judged = np.random.default_rng(1).random(len(rows)) < 0.5
    if min(clicked[judged].sum(), (~clicked[judged]).sum()) < LEAST_PER_CLASS:
        return []
    warnings = []
    for feature in (feature for feature in schema.on("context") if not feature.length):
        # It takes a second to import, and many logs have no context.
        from sklearn.metrics import roc_auc_score

        groups = _groups(rows[feature.key])
        clicks = np.bincount(groups, clicked & ~judged)
        rates = (clicks + clicked.mean()) / (np.bincount(groups, ~judged) + 1)
        auc = roc_auc_score(clicked[judged], rates[groups[judged]])
        if auc >= LEAK_AUC:
            warnings.append(
                f"warning: {file}, column {feature.name!r} alone gives the label away (AUC {auc:.3f}); "
                f'if it is known only after the click, set it to "ignore" under [data.context]'
            )
    return warnings


def _tables(location: str, files: Sequence[File]) -> list[File]:
    tables = [file for file in files if len(files) == 1 or not re.fullmatch(NO_TABLE, file.name.name)]
    if not tables:
        raise DataError(f"{location}: holds no table")
    words = {word for file in tables for word in name_words(file.relative.as_posix())}
    if "*" not in location and all(any(word.startswith(use) for word in words) for use in ("train", "test")):
        raise DataError(f"{location}: holds both training and test files; pass the ones to read")
    return tables


def _locate(sources: Sources, notes: list[str]) -> tuple[list[File], list[File], list[File]]:
    """The files of the log, the items and the users."""
    items, users = (
        _tables(place, files_at(place)) if place else [] for place in (sources.items, sources.users)
    )
    found = {place: files_at(place) for place in sources.logs}
    if not found:
        return [], items, users
    (first, files), *others = found.items()
    if not others and "*" not in first and (layout := find_layout(files)):
        (log,), own_items, own_users = layout
        if more := [file for file in files if file != log and file.name.name.startswith(log.name.stem + "-")]:
            notes.append(
                f"warning: {first}: read {log.relative} and not {more[0].relative}; pass a glob for all"
            )
        return [log], items or own_items, users or own_users
    logs = dict.fromkeys(file for place, files in found.items() for file in _tables(place, files))
    sides = {file.path for file in items + users}
    return [file for file in logs if len(logs) == 1 or file.path not in sides], items, users


def _check_named(config: DataConfig, tables: Sequence[TextTable | None]) -> None:
    names = [name for table in tables if table for name in table.names]
    for wanted in config.missing or ():
        if not find_name([wanted], names):
            raise DataError(f"[data.missing] names {wanted!r}, and the columns are: {', '.join(names)}")


def load(sources: Sources, schema: Schema | None = None) -> Dataset:
    """Infer the schema, or read the files by the one given. Raises DataError."""
    reading, location = Reading(sources.overrides, schema), ", ".join(sources.logs[:3])
    log_files, item_files, user_files = _locate(sources, reading.notes)
    table = read_table(location, log_files, "log", reading) if sources.logs else None
    sides: dict[Role, TextTable] = {}
    if user_files:
        sides["user_id"] = read_table(sources.users or location, user_files, "users", reading)
    if item_files:
        sides["item_id"] = read_table(sources.items or location, item_files, "items", reading)
    if schema is None:
        _check_named(sources.overrides, [table, *sides.values()])
    log = read_log(LogRoles(table, sides, reading), sources.click_threshold, reading) if table else _NO_LOG
    name = table.file if table else location
    rows, roles = log.interactions, log.schema.columns
    del table
    users = read_profiles(sides.pop("user_id", None), "user", rows["user_id"], roles, reading)
    items = read_profiles(sides.pop("item_id", None), "item", rows["item_id"], roles, reading)
    is_new = schema is None
    if schema is None:
        keys = {"user_id.key": users.key, "item_id.key": items.key, "group_id": items.group}
        schema = replace(
            log.schema,
            features=(*users.features, *items.features, *log.schema.features),
            attributes=items.attributes,
            columns=roles | {role: key for role, key in keys.items() if key},
        )
    rows, schema = with_event_types(rows, schema, sources.events if is_new else None)
    if is_new:
        reading.notes.extend(feedback_notes(schema, sources.events) + leak_warnings(name, rows, schema))
    titled = with_titles(items.table, rows["item_id"], log.titles)
    # Arrow's allocator would otherwise hold on to the text of the cells while the model trains.
    pa.default_memory_pool().release_unused()
    return Dataset(schema, rows, titled, users.table, tuple(reading.notes), tuple(reading.uses))
