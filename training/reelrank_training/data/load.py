"""Read a data set from its sources."""

from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from reelrank.errors import DataError
from reelrank.features.kinds.list import LIST_SEPARATOR
from reelrank.features.schema import Schema
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.files import File, files_at
from reelrank_training.data.interactions import read_log
from reelrank_training.data.movielens import LAYOUTS, Files, find_layout
from reelrank_training.data.profiles import read_profiles, with_titles
from reelrank_training.data.sources import Sources
from reelrank_training.data.table import sample

LEAK_AUC = 0.98
LEAST_PER_CLASS = 8
MOST_BINS = 100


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
