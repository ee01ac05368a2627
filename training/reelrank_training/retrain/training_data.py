"""Join the sources with the archive into what a candidate is fitted on."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from reelrank.archive.erasures import read_erasures
from reelrank.archive.merges import with_owners
from reelrank.archive.parquet import to_entries
from reelrank.bundle.manifest import Manifest
from reelrank.errors import DataError
from reelrank.features.changes import ItemState
from reelrank.features.schema import Schema
from reelrank.registry import Registry
from reelrank.store.records import Profile
from reelrank_training.arrays import Flags, Floats
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.feedback import with_event_types
from reelrank_training.data.load import load
from reelrank_training.data.table import counted
from reelrank_training.encoding.records import feature_values
from reelrank_training.recipe import Recipe
from reelrank_training.retrain.checks import SourceProfile
from reelrank_training.retrain.entries import read_entries, stored_features, without_erased
from reelrank_training.retrain.events import Offered, event_rows
from reelrank_training.retrain.fingerprint import ADDED_AT
from reelrank_training.retrain.ignored import read_ignored
from reelrank_training.retrain.patches import item_patches, user_patches, with_file_attributes, with_patches
from reelrank_training.retrain.settings import DAY, Settings
from reelrank_training.retrain.source_changes import change_times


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
    sources: SourceProfile
    # Each as a change for the store, which would otherwise go on serving the older PUT.
    newer_in_files: list[ItemState | Profile]

    @property
    def source_rows(self) -> int:
        return int(np.isnan(self.received_at).sum())

    def where(self, kept: Flags) -> "TrainingData":
        dataset = replace(self.dataset, interactions=self.dataset.interactions.filter(kept))
        return replace(
            self, dataset=dataset, received_at=self.received_at[kept], prompted=self.prompted[kept]
        )


def read_sources(registry: Registry, active: Manifest) -> Dataset:
    try:
        return without_erased(load(Recipe.of(active).sources, active.schema), read_erasures(registry))
    except DataError as error:
        raise DataError(
            f"{error}. Retraining reads the files that version {active.version} was fitted on: "
            "restore them, or run `reelrank-train fit` on their new place"
        ) from error


def gather(
    registry: Registry, active: Manifest, sources: Dataset, settings: Settings, as_of: float
) -> TrainingData:
    """`as_of` must be from before the sources were read: serving masks whoever was erased since."""
    schema, since = active.schema, as_of - (settings.window_days or np.inf) * DAY
    entries = read_entries(registry, read_erasures(registry), since)
    places = Recipe.of(active).sources
    # A state with neither a title nor a patch only withdraws.
    listings = entries.items.filter(pc.field("title").is_valid() | pc.field("patch").is_valid())
    listed = pa.chunked_array([*sources.items["item_id"].chunks, *listings["item_id"].chunks], pa.string())
    # A folder in a known layout brings its own items file.
    has_items_file = bool(places.items) or "item_id.key" in schema.columns
    offered = Offered(pc.unique(listed), by_events=not has_items_file)
    events = event_rows(entries.events, schema, read_ignored(registry), offered, settings, as_of)
    logged, count = events.interactions, len(sources.interactions)
    window = f" of the last {settings.window_days:g} days" if settings.window_days else ""
    notes = [
        *events.notes,
        f"{counted(count, 'row')} from the sources and {len(logged):,} from events{window}",
    ]

    changed_at, withdrawn = (
        change_times(registry, sources, places),
        withdrawn_items(entries.items),
    )
    # A state without a title only withdraws or patches.
    described = entries.items.filter(pc.is_valid(entries.items["title"]))
    item_puts, item_rows = _newer(_latest(described, "item_id"), sources.items, changed_at["items"])
    profiles = entries.profiles.filter(pc.is_null(entries.profiles["patched"]))
    user_puts, user_rows = _newer(_latest(profiles, "user_id"), sources.users, changed_at["users"])
    for noun, puts, rows, table in (
        ("item", item_puts, item_rows, sources.items),
        ("user", user_puts, user_rows, sources.users),
    ):
        if len(rows):
            notes.append(
                f"the file's row is newer than the last PUT, and wins, for {counted(len(rows), noun)}"
            )
        if both := len(puts) - _absent(puts[f"{noun}_id"], table[f"{noun}_id"]).to_numpy().sum():
            notes.append(f"a PUT is newer than the file's row, and wins, for {counted(int(both), noun)}")
    items = updated_items(sources.items, item_puts, logged["item_id"], schema)
    if unlisted := len(
        pc.unique(logged["item_id"].filter(pc.invert(pc.is_in(logged["item_id"], offered.listed))))
    ):
        notes.append(
            f"only events name {counted(unlisted, 'item')}; they join the catalogue without features"
        )
    states = _latest(entries.items, "item_id")
    items = with_patches(
        with_file_attributes(items, sources.items, schema), item_patches(states), schema, "item"
    )
    items = _with_added_times(items, listings, sources.items["item_id"], changed_at["listed"])
    earlier = with_owners(sources.interactions, entries.merges) if schema.timed else sources.interactions
    # An event may complete a journey that began in the sources.
    rows = pa.concat_tables([earlier, logged], promote_options="default")
    rows, schema = with_event_types(rows, schema)
    users = updated_users(sources.users, user_puts, rows["user_id"], schema)
    users = with_patches(users, user_patches(entries.profiles), schema, "user")
    dataset = Dataset(schema, rows, items, users, (*sources.notes, *notes))
    return TrainingData(
        dataset,
        np.append(np.full(count, np.nan), events.received_at),
        np.append(np.zeros(count, bool), events.prompted),
        withdrawn,
        SourceProfile.of(sources),
        _as_changes(item_rows, user_rows, schema, states),
    )


def _with_added_times(
    items: pa.Table, listings: pa.Table, in_files: pa.ChunkedArray, listed_at: Floats
) -> pa.Table:
    """`added_at` is the item's first PUT or PATCH, or its arrival in the files. Null: it was always there."""
    ids = pa.chunked_array([*listings["item_id"].chunks, *in_files.chunks], pa.string())
    times = np.append(np.asarray(listings["received_at"]), listed_at)
    firsts = pa.table({"item_id": ids, "at": times}).group_by("item_id").aggregate([("at", "min")])
    added = firsts["at_min"].take(pc.index_in(items["item_id"], firsts["item_id"].combine_chunks()))
    return items.append_column(ADDED_AT, pc.if_else(pc.greater(added, 0), added, None))


def _absent(ids: pa.ChunkedArray, known: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.invert(pc.is_in(ids, value_set=known.combine_chunks()))


def _latest(entries: pa.Table, key: str) -> pa.Table:
    newest_first = entries.sort_by([("received_at", "descending")])
    ids = newest_first[key].combine_chunks()
    return newest_first.take(pc.index_in(pc.unique(ids), value_set=ids))


def _newer(puts: pa.Table, rows: pa.Table, changed_at: Floats) -> tuple[pa.Table, pa.Table]:
    """The PUTs that stand, and the file's rows that have changed since theirs, with `changed_at`."""
    key = rows.column_names[0]
    at = np.asarray(pc.index_in(puts[key], value_set=rows[key].combine_chunks()).fill_null(-1))
    outdated = np.asarray(puts["received_at"]) < np.append(changed_at, 0)[at]
    return puts.filter(~outdated), rows.append_column("changed_at", pa.array(changed_at)).take(at[outdated])


def _as_changes(
    items: pa.Table, users: pa.Table, schema: Schema, states: pa.Table
) -> list[ItemState | Profile]:
    """An item keeps its patches, its attributes and its withdrawal."""
    changes: list[ItemState | Profile] = []
    own = states.filter(pc.invert(_absent(states["item_id"], items["item_id"])))
    latest = {one.item_id: one for part in to_entries(own) for one in part if isinstance(one, ItemState)}
    for row, features in zip(items.to_pylist(), feature_values(items, schema.on("item")), strict=True):
        state = latest[row["item_id"]]
        changes.append(
            structs.replace(state, received_at=row["changed_at"], title=row["title"], features=features)
        )
    for row, features in zip(users.to_pylist(), feature_values(users, schema.on("user")), strict=True):
        changes.append(Profile(row["changed_at"], row["user_id"], features))
    return changes


def _updated(table: pa.Table, changes: pa.Table, logged: pa.ChunkedArray) -> pa.Table:
    """A change replaces the whole row, as it does when serving. Every logged id gets a row."""
    key = table.column_names[0]
    table = pa.concat_tables(
        [table.filter(_absent(table[key], changes[key])), changes], promote_options="default"
    )
    unlisted = pa.table({key: pc.unique(logged.filter(_absent(logged, table[key])))})
    return pa.concat_tables([table, unlisted], promote_options="default").sort_by(key)


def updated_users(users: pa.Table, latest: pa.Table, logged: pa.ChunkedArray, schema: Schema) -> pa.Table:
    changes = {"user_id": latest["user_id"], **stored_features(latest["features"], schema, "user")}
    return _updated(users, pa.table(changes), logged)


def updated_items(items: pa.Table, latest: pa.Table, logged: pa.ChunkedArray, schema: Schema) -> pa.Table:
    changes = {name: latest[name] for name in ("item_id", "title")}
    items = _updated(items, pa.table(changes | stored_features(latest["features"], schema, "item")), logged)
    return items.set_column(1, "title", pc.coalesce(items["title"], items["item_id"]))


def withdrawn_items(states: pa.Table) -> list[str]:
    latest = _latest(states, "item_id")
    return sorted(latest["item_id"].filter(latest["withdrawn"]).to_pylist())
