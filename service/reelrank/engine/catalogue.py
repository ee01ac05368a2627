"""A version's items, with the changes made since it was fitted."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, repeat
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.bundle.tables import Tables, fold
from reelrank.engine.counts import Counts
from reelrank.engine.graphs import CUDA, DeviceItemTables, Floats, ItemTables, Model, Positions
from reelrank.engine.items import (
    encode_items,
    item_shares,
    item_values,
    numeric_table,
    ranged_features,
    unknown_features,
)
from reelrank.features.changes import ItemState
from reelrank.features.encoder import Encoded, tokens
from reelrank.features.schema import Values

Mask = NDArray[np.bool_]
_Cell = TypeVar("_Cell", bound=np.generic)
_SEARCH_POOL = 500


class Item(NamedTuple):
    item_id: str
    title: str | None
    features: Values


class Described(NamedTuple):
    """Items that are new or changed, in a catalogue that is about to have this `size`."""

    positions: Positions
    encoded: list[Encoded]
    titles: list[str]
    size: int


def grown(array: NDArray[_Cell], size: int) -> NDArray[_Cell]:
    """The array itself if it has `size` rows, and else a copy with room to spare."""
    if size <= len(array):
        return array
    larger = np.zeros((size + max(256, size // 8), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class Catalogue:
    """Positions run: the bundle's items, the `stranger` (any unlisted id), then items added since.

    One thread changes it while others read. Arrays therefore grow before a new position is
    published, and a reader takes `size` once and ignores later positions.
    """

    def __init__(self, directory: Path, manifest: Manifest, tables: Tables, model: Model) -> None:
        self._manifest, self._tables, self._model = manifest, tables, model
        self.ids = tables.item_column("item_id")
        self.positions = dict(zip(self.ids, range(len(self.ids)), strict=True))
        self.stranger = len(self.ids)
        self.ids.append("")
        self.titles: list[str | None] = [*tables.item_column("title"), None]
        self.size = len(self.ids)
        self.shares = self._placed(
            files.read_array(directory, files.ITEM_VECTORS), files.read_array(directory, files.ITEM_HIDDEN)
        )
        self.popularity: Floats = np.log1p(files.read_array(directory, files.ITEM_LIKES))
        self.most_popular = self.popularity.max()
        self.counts = Counts(directory, manifest, self.size, self.positions.get)
        # Signals that keep something per item. They are told of a change before any reader is.
        self.followers: list[Callable[[Described], None]] = []
        self.withdrawn: Mask = np.zeros(self.size, bool)
        self.withdrawn[self.known_positions(files.read_withdrawn(directory))] = True
        # Withdrawn ids that only other versions list. A caller can still name them as candidates.
        self.withdrawn_unlisted: frozenset[str] = frozenset()
        # Positions whose entry in the bundle's filter and search indexes is outdated or absent.
        self.changed: Positions = np.empty(0, np.int64)
        self._numbers = files.read_array(directory, files.ITEM_NUMBERS)
        self._unknown = tables.unknown_item_features()
        self._changed_features: dict[int, Values] = {}
        self._changed_postings: dict[tuple[str, str], set[int]] = defaultdict(set)

    def _placed(self, vectors: Floats, hidden: Floats) -> ItemTables:
        if self._model.pair_graph.provider == CUDA:
            return DeviceItemTables(vectors, hidden, "cuda")
        return ItemTables(vectors, hidden)

    def locate(self, item_ids: Sequence[str]) -> Positions:
        found = map(self.positions.get, item_ids, repeat(self.stranger))
        return np.fromiter(found, np.int64, len(item_ids))

    def known_positions(self, item_ids: Sequence[str]) -> Positions:
        positions = self.locate(item_ids)
        return positions.compress(positions != self.stranger)

    def offered(self, item_id: str) -> int | None:
        position = self.positions.get(item_id)
        return None if position is None or self.withdrawn[position] else position

    def features(self, position: int) -> Values:
        changed = self._changed_features.get(position)
        return self._tables.item_features(position) if changed is None else changed

    def item(self, position: int) -> Item:
        return Item(self.ids[position], self.titles[position], self.features(position))

    def unknown(self, positions: Iterable[int]) -> list[str]:
        """The fields in which any of these items holds what the model has not seen."""
        trained = self._manifest.trained_items
        names: list[str] = []
        for position in positions:
            if position >= trained:
                names.append("item_id")
            names += self._unknown.get(position, ())
        return names

    def numbers(self, feature: str, size: int) -> NDArray[np.float64]:
        names = [ranged.name for ranged in ranged_features(self._manifest.schema)]
        return self._numbers[:size, names.index(feature)]

    def having(self, feature: str, values: Sequence[str], size: int) -> Mask:
        changed = self.changed
        live = [at for value in values for at in tuple(self._changed_postings.get((feature, value), ()))]
        mask = np.zeros(size, bool)
        for value in values:
            mask[self._tables.items_with(feature, value)] = True
        mask[changed[changed < size]] = False
        mask[[at for at in live if at < size]] = True
        return mask

    def search(self, query: str, count: int) -> list[int]:
        """Titles that hold every word: those that start with the query first, then by popularity."""
        words = fold(query).split()
        changed = {at: fold(self.titles[at] or "") for at in self.changed.tolist()}
        live = [at for at, title in changed.items() if all(word in title for word in words)]
        stored = (at for at in self._tables.titled(words) if at not in changed and not self.withdrawn[at])
        found = [*islice(stored, max(count, _SEARCH_POOL)), *(at for at in live if not self.withdrawn[at])]
        start = " ".join(words)
        found.sort(key=lambda at: (not fold(self.titles[at] or "").startswith(start), at))
        return found[:count]

    def apply(self, states: Sequence[ItemState]) -> None:
        if not states:
            return
        described = [state for state in states if self._is_news(state)]
        if described:
            self._describe(described)
        for state in states:
            if (position := self.positions.get(state.item_id)) is not None:
                self.withdrawn[position] = state.withdrawn
        unlisted = {
            state.item_id for state in states if state.withdrawn and state.item_id not in self.positions
        }
        self.withdrawn_unlisted = self.withdrawn_unlisted - {state.item_id for state in described} | unlisted

    def _is_news(self, state: ItemState) -> bool:
        """A change that this version was fitted with must not keep its item outside the indexes."""
        position = self.positions.get(state.item_id)
        return state.title is not None and (
            position is None
            or state.title != self.titles[position]
            or self._manifest.schema.salvage("item", state.features) != self.features(position)
        )

    def _describe(self, states: Sequence[ItemState]) -> None:
        schema, fields = self._manifest.schema, self._manifest.layout.item
        new_ids = [state.item_id for state in states if state.item_id not in self.positions]
        added = {item_id: self.size + offset for offset, item_id in enumerate(new_ids)}
        items = {
            added.get(state.item_id) or self.positions[state.item_id]: schema.salvage("item", state.features)
            for state in states
        }
        needed = {token for item in items.items() for token in tokens(fields, item_values(fields, *item))}
        encoded = encode_items(fields, items.items(), self._tables.rows(needed))
        self._store(list(items), item_shares(self._model.item_graph, encoded), self.size + len(added))
        self._numbers[list(items)] = numeric_table(schema, list(items.values()))
        titles = [state.title or "" for state in states]
        for follow in self.followers:
            follow(Described(np.array(list(items)), encoded, titles, self.size + len(added)))
        if added:
            times = np.array([state.received_at for state in states if state.item_id in added])
            self.counts.add_items(np.array(list(added.values())), added, times)
        self.ids += added
        self.titles += [None] * len(added)
        for (position, features), state, one in zip(items.items(), states, encoded, strict=True):
            self.titles[position] = state.title
            self.withdrawn[position] = state.withdrawn
            self._unknown[position] = unknown_features(one)
            for key in schema.labels(self._changed_features.get(position, {})):
                self._changed_postings[key].discard(position)
            for key in schema.labels(features):
                self._changed_postings[key].add(position)
        self._changed_features |= items
        self.size += len(added)
        self.changed = np.union1d(self.changed, list(items))
        self.positions |= added

    def _store(self, positions: list[int], shares: ItemTables, size: int) -> None:
        vectors, hidden = grown(self.shares.vectors, size), grown(self.shares.hidden, size)
        self.popularity, self._numbers = grown(self.popularity, size), grown(self._numbers, size)
        self.withdrawn = grown(self.withdrawn, size)
        vectors[positions], hidden[positions] = shares.vectors, shares.hidden
        self.shares = self._placed(vectors, hidden)
