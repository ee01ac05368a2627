"""A version's items, with the changes made since it was fitted."""

import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TypeVar, cast
from weakref import WeakMethod

import numpy as np
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.bundle.tables import Tables
from reelrank.engine.compiled import Floats, Mask, Positions
from reelrank.engine.graphs import CUDA, DeviceItemTables, ItemTables, Model
from reelrank.engine.items import (
    encode_items,
    item_shares,
    item_values,
    ranged_features,
    unknown_features,
)
from reelrank.engine.state.live import LiveState
from reelrank.features.changes import ItemState, patched
from reelrank.features.columns import AttributeColumn, Column, FeatureColumn, IdColumn
from reelrank.features.encoder import Encoded, tokens
from reelrank.features.schema import Value, Values
from reelrank.search import documents
from reelrank.search.item_search import ItemSearch
from reelrank.search.matching import Matches

_Cell = TypeVar("_Cell", bound=np.generic)
_Kept = TypeVar("_Kept")
_FEW_IDS, _LEAST_SOUGHT = 50, 48
# What `remembered` keeps takes up to about 10 bytes for each item.
_KEPT_BYTES, _MOST_KEPT, _LONGEST_KEY = 64 * 2**20, 256, 2**16


class Item(NamedTuple):
    item_id: str
    title: str | None
    features: Values
    attributes: Values


class Described(NamedTuple):
    """Items that are new or changed, in a catalogue that is about to have this `size`."""

    positions: Positions
    encoded: list[Encoded]
    titles: list[str]
    features: list[Values]
    size: int


def grown(array: NDArray[_Cell], size: int) -> NDArray[_Cell]:
    """The array itself if it has `size` rows, and else a copy with room to spare."""
    if size <= len(array):
        return array
    larger = np.zeros((size + max(256, size // 8), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class _Description(NamedTuple):
    title: str
    features: Values
    received_at: float


def _feature_at(tables: Tables, changed: dict[int, Values], name: str, position: int) -> Value | None:
    return (changed[position] if position in changed else tables.item_features(position)).get(name)


def _content_at(
    tables: Tables, titles: list[str | None], changed: dict[int, Values], position: int
) -> documents.Item:
    return documents.Item(
        titles[position] or "", changed[position] if position in changed else tables.item_features(position)
    )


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
        self.state = LiveState(manifest, files.read_recent(directory, manifest, tables), self.positions.get)
        self._followers: list[WeakMethod[Callable[[Described], None]]] = []
        self.withdrawn: Mask = np.zeros(self.size, bool)
        self.withdrawn[self.known_positions(files.read_withdrawn(directory))] = True
        # Withdrawn ids that only other versions list. A caller can still name them as candidates.
        self.withdrawn_unlisted: frozenset[str] = frozenset()
        self._unknown = tables.unknown_item_features()
        self._changed_features: dict[int, Values] = {}
        self._feature_columns = self._columns_of_features(directory)
        # By casefolded name. It is replaced and never changed, since readers walk it.
        stored = files.read_attributes(directory).items()
        self.attributes = {name.casefold(): AttributeColumn(name, values) for name, values in stored}
        self._kept: dict[str, object] = {}
        self._content_at = partial(_content_at, tables, self.titles, self._changed_features)
        self.item_search = ItemSearch(directory, manifest.schema.on("item"), self.stranger, self._content_at)

    def _columns_of_features(self, directory: Path) -> dict[str, FeatureColumn]:
        schema = self._manifest.schema
        numbers = dict(
            zip(ranged_features(schema), files.read_array(directory, files.ITEM_NUMBERS).T, strict=True)
        )
        value_at = partial(_feature_at, self._tables, self._changed_features)
        return {
            one.name: FeatureColumn(one, self._tables, numbers.get(one), partial(value_at, one.name))
            for one in schema.on("item")
        }

    def _placed(self, vectors: Floats, hidden: Floats) -> ItemTables:
        if self._model.pair_graph.provider == CUDA:
            return DeviceItemTables(vectors, hidden, "cuda")
        return ItemTables(vectors, hidden)

    def locate(self, item_ids: Sequence[str]) -> Positions:
        if len(item_ids) > _FEW_IDS:
            # A third quicker, where every id is listed. A read-only array would need kernels of its own.
            with suppress(KeyError):
                packed = struct.pack(f"{len(item_ids)}q", *itemgetter(*item_ids)(self.positions))
                return np.frombuffer(bytearray(packed), np.int64)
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
        return Item(
            self.ids[position], self.titles[position], self.features(position), self._attributes_at(position)
        )

    def unknown(self, positions: Iterable[int]) -> list[str]:
        """The fields in which any of these items holds what the model has not seen."""
        trained = self._manifest.trained_items
        names: list[str] = []
        for position in positions:
            if position >= trained:
                names.append("item_id")
            names += self._unknown.get(position, ())
        return names

    def _attributes_at(self, position: int) -> Values:
        values = ((column.name, column.value_at(position)) for column in self.attributes.values())
        return {name: value for name, value in values if value is not None}

    def column(self, name: str) -> Column:
        """Letter case does not matter. A feature hides an attribute that a later fit made one."""
        folded = name.casefold()
        alike = (column for own, column in self._feature_columns.items() if own.casefold() == folded)
        if found := self._feature_columns.get(name) or next(alike, None) or self.attributes.get(folded):
            return found
        if folded == IdColumn.name:
            return IdColumn(self.positions.get)
        valid = [IdColumn.name, *self._feature_columns, *(one.name for one in self.attributes.values())]
        raise ValueError(f"no such feature or attribute; valid names: {', '.join(valid)}")

    def tell(self, method: Callable[[Described], None]) -> None:
        """Of each change, before any reader sees it. Held weakly, so that an old version is freed."""
        self._followers.append(WeakMethod(method))

    def recalled(self, key: str) -> object:
        return self._kept.get(key)

    def remembered(self, key: str, compute: Callable[[], _Kept]) -> _Kept:
        """What was computed from the items, for as long as none of them changes."""
        kept = self._kept
        if (found := kept.get(key)) is None:
            found = compute()
            if len(kept) >= min(_MOST_KEPT, 8 + _KEPT_BYTES // (10 * self.size)):
                kept.clear()
            if len(key) <= _LONGEST_KEY:
                kept[key] = found
        return cast(_Kept, found)

    def matches(self, query: str) -> Matches:
        found = self.item_search.matches(query)
        if (position := self.positions.get(query.strip())) is not None:
            found.name(position)
        return found

    def is_unencoded(self, item_ids: Sequence[str]) -> bool:
        """Whether the sentence encoder has yet to read one of them."""
        meanings = self.item_search.meanings
        return bool(meanings and any(meanings.is_waiting(self.positions.get(one, -1)) for one in item_ids))

    def search(self, query: str, count: int, withdrawn: bool = False) -> list[int]:
        """The item with this id, then the best matches. Without a query, the first items."""
        allowed, own = self.withdrawn[: self.size] == withdrawn, self.positions.get(query.strip())
        allowed[self.stranger] = False
        if not query.strip():
            return cast(list[int], np.flatnonzero(allowed)[:count].tolist())
        found, _ = self.matches(query).best(max(count, _LEAST_SOUGHT), allowed)
        return sorted(found.tolist(), key=lambda position: position != own)[:count]

    def apply(self, states: Sequence[ItemState]) -> None:
        """Each item may come once."""
        if not states:
            return
        described = {state.item_id: found for state in states if (found := self._news(state))}
        new_ids = (item_id for item_id in described if item_id not in self.positions)
        added = {item_id: position for position, item_id in enumerate(new_ids, self.size)}
        if described:
            self._describe(described, added)
        unlisted = set()
        for state in states:
            position = added.get(state.item_id) or self.positions.get(state.item_id)
            if position is not None:
                self.withdrawn[position] = state.withdrawn
                for name, value in (state.attributes or {}).items():
                    self._attribute(name).set(position, value)
            elif state.withdrawn:
                unlisted.add(state.item_id)
        self.size += len(added)
        self.positions |= added
        if unlisted or added:
            self.withdrawn_unlisted = self.withdrawn_unlisted.difference(added) | unlisted
        if added:
            self.state.observe_unlisted()
        self._kept = {}

    def _attribute(self, name: str) -> AttributeColumn:
        if name.casefold() not in self.attributes:
            self.attributes = self.attributes | {name.casefold(): AttributeColumn(name)}
        return self.attributes[name.casefold()]

    def _news(self, state: ItemState) -> _Description | None:
        """None if the model would read the item as before, as after a change that it was fitted with."""
        schema, position = self._manifest.schema, self.positions.get(state.item_id)
        if state.title is None and (state.patch is None or not (state.patch or position is None)):
            return None
        if state.title is not None:
            title, features = state.title, schema.salvage("item", state.features)
        elif position is None:
            title, features = state.item_id, {}
        else:
            title, features = self.titles[position] or state.item_id, self._tables.item_features(position)
        if state.patch:
            title, features = (
                str(state.patch.get("title") or title),
                patched(schema, "item", features, state.patch),
            )
        if position is not None and title == self.titles[position] and features == self.features(position):
            return None
        return _Description(title, features, state.received_at)

    def _describe(self, described: dict[str, _Description], added: dict[str, int]) -> None:
        fields, size = self._manifest.layout.item, self.size + len(added)
        positions = [added.get(item_id) or self.positions[item_id] for item_id in described]
        items = {position: one.features for position, one in zip(positions, described.values(), strict=True)}
        needed = {token for item in items.items() for token in tokens(fields, item_values(fields, *item))}
        encoded = encode_items(fields, items.items(), self._tables.rows(needed))
        self._store(positions, item_shares(self._model.item_graph, encoded), size)
        if added:
            times = np.array([described[item_id].received_at for item_id in added], float)
            self.state.list_items(np.array(list(added.values())), times)
        titles = [one.title for one in described.values()]
        for follow in filter(None, (follower() for follower in self._followers)):
            follow(Described(np.array(positions), encoded, titles, list(items.values()), size))
        # After the followers, since the encoder's thread may tell them of these items at once.
        for (position, features), title in zip(items.items(), titles, strict=True):
            old = self._content_at(position) if position < self.size else None
            self.item_search.put(position, documents.Item(title, features), old)
        self.ids += added
        self.titles += [None] * len(added)
        for (position, features), title, one in zip(items.items(), titles, encoded, strict=True):
            before, self._changed_features[position] = self.features(position), features
            self.titles[position], self._unknown[position] = title, unknown_features(one)
            for name, column in self._feature_columns.items():
                if before.get(name) != features.get(name):
                    column.set(position, before.get(name), features.get(name))

    def _store(self, positions: list[int], shares: ItemTables, size: int) -> None:
        vectors, hidden = grown(self.shares.vectors, size), grown(self.shares.hidden, size)
        self.withdrawn = grown(self.withdrawn, size)
        vectors[positions], hidden[positions] = shares.vectors, shares.hidden
        self.shares = self.shares.changed(vectors, hidden, positions)
