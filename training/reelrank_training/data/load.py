"""Read a data set from its sources."""

import re
from collections.abc import Sequence

import pyarrow as pa
from msgspec.structs import replace

from reelrank.errors import DataError
from reelrank.features.schema import Schema
from reelrank_training.data.dataset import Dataset, Reading
from reelrank_training.data.feedback import feedback_notes, with_event_types
from reelrank_training.data.files import File, files_at
from reelrank_training.data.interactions import Log, read_log
from reelrank_training.data.movielens import find_layout
from reelrank_training.data.postgresql import without_password
from reelrank_training.data.profiles import read_profiles, with_titles
from reelrank_training.data.reader import read_table
from reelrank_training.data.roles import LogRoles
from reelrank_training.data.sources import DataConfig, Role, Sources, find_name, name_words
from reelrank_training.data.table import TextTable, printable

# What lies beside the tables of an export.
NO_TABLE = r"(readme|licen).*|.*manifest(\.json)?|.*\.(crc|md|toml|ya?ml|sql|py|ipynb|pdf|metadata)"
_NO_ROWS = {
    "user_id": "string",
    "item_id": "string",
    "timestamp": "double",
    "rating": "double",
    "clicked": "bool",
}
_NO_SCHEMA = Schema((), "positive", timed=True, columns={"user_id": "user_id", "item_id": "item_id"})
_NO_LOG = Log(_NO_SCHEMA, pa.schema(_NO_ROWS).empty_table(), titles=None)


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
    for key, given in (("missing", config.missing), ("skip", config.skip)):
        for wanted in (wanted for wanted in given or () if not find_name([wanted], names)):
            raise DataError(f"[data.{key}] names {wanted!r}, and the columns are: {', '.join(names)}")


def load(sources: Sources, schema: Schema | None = None) -> Dataset:
    """Infer the schema, or read the files by the one given. Raises DataError."""
    try:
        return _load(sources, schema)
    except DataError as error:
        raise DataError(printable(str(error))) from None


def _load(sources: Sources, schema: Schema | None) -> Dataset:
    reading, location = Reading(sources.overrides, schema), ", ".join(map(without_password, sources.logs[:3]))
    log_files, item_files, user_files = _locate(sources, reading.notes)
    sides: dict[Role, TextTable] = {}
    with reading.snapshots:
        table = read_table(location, log_files, "log", reading) if sources.logs else None
        if user_files:
            sides["user_id"] = read_table(sources.users or location, user_files, "users", reading)
        if item_files:
            sides["item_id"] = read_table(sources.items or location, item_files, "items", reading)
    if schema is None:
        _check_named(sources.overrides, [table, *sides.values()])
    log = read_log(LogRoles(table, sides, reading), sources.click_threshold, reading) if table else _NO_LOG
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
        reading.notes.extend(feedback_notes(schema, sources.events))
    titled = with_titles(items.table, rows["item_id"], log.titles)
    # Arrow's allocator would otherwise hold on to the text of the cells while the model trains.
    pa.default_memory_pool().release_unused()
    return Dataset(
        schema, rows, titled, users.table, tuple(map(printable, reading.notes)), tuple(reading.uses)
    )
