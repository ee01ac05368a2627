"""Read a data set from its sources."""

from contextlib import ExitStack

import pyarrow as pa
from msgspec.structs import replace

from reelrank.errors import DataError
from reelrank.features.schema import Schema
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.files import File, files_at
from reelrank_training.data.interactions import read_log
from reelrank_training.data.leaks import leak_warnings
from reelrank_training.data.movielens import LAYOUTS, Files, find_layout
from reelrank_training.data.profiles import read_profiles, with_titles
from reelrank_training.data.sources import Sources


def _only(location: str, files: list[File], wanted: str = "one table") -> File:
    if len(files) > 1:
        files = [file for file in files if not file.name.lower().startswith(("readme", "licen"))]
    if len(files) != 1:
        found = ", ".join(file.name for file in files[:10]) or "no files"
        raise DataError(f"{location}: holds {found}; expected {wanted}. Pass the path of the table itself")
    return files[0]


def _locate(sources: Sources, archives: ExitStack) -> Files:
    found = archives.enter_context(files_at(sources.data))
    wanted = f"one table, or MovieLens with {' or '.join(layout[0] for layout in LAYOUTS)}"
    files = find_layout(found) or Files(_only(sources.data, found, wanted))
    items, users = (
        _only(location, archives.enter_context(files_at(location))) if location else None
        for location in (sources.items, sources.users)
    )
    return Files(files.log, items or files.items, users or files.users)


def load(sources: Sources, schema: Schema | None = None) -> Dataset:
    """Infer the schema, or read the files by the one given. Raises DataError."""
    notes: list[str] = []
    config = sources.overrides
    with ExitStack() as archives:
        files = _locate(sources, archives)
        log = read_log(files.log, sources, schema, notes)
        rows = log.interactions
        users = read_profiles(files.users, "user", rows["user_id"], config, schema, notes)
        items = read_profiles(files.items, "item", rows["item_id"], config, schema, notes)
        if schema is None:
            schema = replace(log.schema, features=(*users.features, *items.features, *log.schema.features))
            notes += leak_warnings(str(files.log), rows, schema)
    titled = with_titles(items.table, rows["item_id"], log.titles)
    # Arrow's allocator would otherwise hold on to the text of the cells while the model trains.
    pa.default_memory_pool().release_unused()
    return Dataset(schema, rows, titled, users.table, tuple(notes))
