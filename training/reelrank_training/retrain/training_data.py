"""Join the sources with the archive into what a candidate is fitted on."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.archive.erasures import read_erasures
from reelrank.bundle.manifest import Manifest
from reelrank.errors import DataError
from reelrank.features.schema import Schema
from reelrank.registry import Registry
from reelrank_training.arrays import Flags, Floats
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.feedback import with_event_types
from reelrank_training.data.load import load
from reelrank_training.data.table import counted
from reelrank_training.recipe import Recipe
from reelrank_training.retrain.entries import read_entries, stored_features, without_erased
from reelrank_training.retrain.events import event_rows
from reelrank_training.retrain.ignored import read_ignored
from reelrank_training.retrain.settings import Settings


@dataclass(frozen=True)
class TrainingData:
    """The source rows come first, then the events' in order of arrival. The arrays have an entry per row.

    Where the sources have no timestamps, theirs are null and the events keep their own.
    """

    dataset: Dataset
    # NaN for a source row.
    received_at: Floats
    prompted: Flags
    withdrawn: list[str]

    @property
    def source_rows(self) -> int:
        return int(np.isnan(self.received_at).sum())

    def where(self, kept: Flags) -> "TrainingData":
        dataset = replace(self.dataset, interactions=self.dataset.interactions.filter(kept))
        return TrainingData(dataset, self.received_at[kept], self.prompted[kept], self.withdrawn)


def gather(registry: Registry, active: Manifest, settings: Settings, as_of: float) -> TrainingData:
    """`as_of` must be from before this call: serving masks whoever was erased since."""
    erasures, schema = read_erasures(registry), active.schema
    try:
        sources = without_erased(load(Recipe.of(active).sources, schema), erasures)
    except DataError as error:
        raise DataError(
            f"{error}. Retraining reads the files that version {active.version} was fitted on: "
            "restore them, or run `reelrank-train fit` on their new place"
        ) from error
    entries = read_entries(registry, erasures)
    events = event_rows(entries.events, schema, read_ignored(registry), settings, as_of)
    logged, count = events.interactions, len(sources.interactions)
    summary = f"{counted(count, 'row')} from the sources and {len(logged):,} from events"
    items = updated_items(sources.items, entries.items, logged["item_id"], schema)
    listed = updated_items(sources.items, entries.items, logged["item_id"][:0], schema)
    notes = [*sources.notes, *events.notes, summary]
    if unlisted := len(items) - len(listed):
        notes.append(
            f"only events name {counted(unlisted, 'item')}; they join the catalogue without features"
        )
    # An event may complete a journey that began in the sources.
    rows = pa.concat_tables([sources.interactions, logged], promote_options="default")
    rows, schema = with_event_types(rows, schema)
    dataset = Dataset(
        schema,
        rows,
        items,
        updated_users(sources.users, entries.profiles, logged["user_id"], schema),
        tuple(notes),
    )
    return TrainingData(
        dataset,
        np.append(np.full(count, np.nan), events.received_at),
        np.append(np.zeros(count, bool), events.prompted),
        withdrawn_items(entries.items),
    )


def _absent(ids: pa.ChunkedArray, known: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.invert(pc.is_in(ids, value_set=known.combine_chunks()))


def _latest(entries: pa.Table, key: str) -> pa.Table:
    newest_first = entries.sort_by([("received_at", "descending")])
    ids = newest_first[key].combine_chunks()
    return newest_first.take(pc.index_in(pc.unique(ids), value_set=ids))


def _updated(table: pa.Table, changes: pa.Table, logged: pa.ChunkedArray) -> pa.Table:
    """A change replaces the whole row, as it does when serving. Every logged id gets a row."""
    key = table.column_names[0]
    table = pa.concat_tables(
        [table.filter(_absent(table[key], changes[key])), changes], promote_options="default"
    )
    unlisted = pa.table({key: pc.unique(logged.filter(_absent(logged, table[key])))})
    return pa.concat_tables([table, unlisted], promote_options="default").sort_by(key)


def updated_users(users: pa.Table, profiles: pa.Table, logged: pa.ChunkedArray, schema: Schema) -> pa.Table:
    latest = _latest(profiles, "user_id")
    changes = {"user_id": latest["user_id"], **stored_features(latest["features"], schema, "user")}
    return _updated(users, pa.table(changes), logged)


def updated_items(items: pa.Table, states: pa.Table, logged: pa.ChunkedArray, schema: Schema) -> pa.Table:
    # A state without a title only withdraws.
    latest = _latest(states.filter(pc.is_valid(states["title"])), "item_id")
    changes = {name: latest[name] for name in ("item_id", "title")}
    items = _updated(items, pa.table(changes | stored_features(latest["features"], schema, "item")), logged)
    return items.set_column(1, "title", pc.coalesce(items["title"], items["item_id"]))


def withdrawn_items(states: pa.Table) -> list[str]:
    latest = _latest(states, "item_id")
    return sorted(latest["item_id"].filter(latest["withdrawn"]).to_pylist())
