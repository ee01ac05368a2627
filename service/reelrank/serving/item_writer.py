"""Change the catalogue: put, patch and withdraw items."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, cast

from msgspec.structs import replace

from reelrank.engine.catalogue import Item
from reelrank.errors import InputError, NotFoundError, StoreError
from reelrank.features.changes import MAX_ATTRIBUTES, ItemState, Patch
from reelrank.features.schema import Value
from reelrank.serving.deployment import Versions
from reelrank.serving.pacing import paced
from reelrank.serving.sync import StoreSync
from reelrank.store.base import Store

_TICK = 1e-6
_ATTEMPTS = 20
_PART = 200


class ItemValues(Protocol):
    """An item's values as a client tells them."""

    @property
    def title(self) -> str | None: ...
    @property
    def named_attributes(self) -> Mapping[str, object]: ...
    def features(self, id_name: str, own_id: str) -> dict[str, object]: ...


class ItemPatch(ItemValues, Protocol):
    item_id: str
    withdrawn: bool | None

    @property
    def model_fields_set(self) -> set[str]: ...


class _Edit(NamedTuple):
    """What is left out stays as it is."""

    # A title, and all the features.
    whole: Item | None = None
    patch: Patch | None = None
    attributes: Patch | None = None
    withdrawn: bool | None = None

    def of(self, state: ItemState) -> ItemState:
        if self.whole:
            state = replace(state, title=self.whole.title, features=self.whole.features, patch=None)
        if self.patch is not None:
            state = replace(state, patch=_merged(state.patch, self.patch))
        if self.attributes:
            state = replace(state, attributes=_merged(state.attributes, self.attributes))
        return state if self.withdrawn is None else replace(state, withdrawn=self.withdrawn)


def _merged(earlier: Patch | None, later: Patch) -> Patch:
    named = set(map(str.casefold, later))
    return {name: value for name, value in (earlier or {}).items() if name.casefold() not in named} | later


class ItemWriter:
    def __init__(self, store: Store, versions: Versions, sync: StoreSync) -> None:
        self._store, self._versions, self._sync = store, versions, sync

    def _attribute_names(self) -> dict[str, str | None]:
        """By casefolded name: its spelling, or None if the name is not free."""
        engine = self._versions.deployment.active
        taken = ("item_id", "title", *(feature.name.casefold() for feature in engine.schema.on("item")))
        return {key: one.name for key, one in engine.catalogue.attributes.items()} | dict.fromkeys(taken)

    def _attributes(self, raw: Mapping[str, object], names: dict[str, str | None]) -> Patch:
        """`names` gains the new ones."""
        attributes: Patch = {}
        for given, value in raw.items():
            name = names.setdefault(given.casefold(), given)
            if name is None:
                raise InputError(
                    f"attributes.{given}", "is the name of a feature, so give it beside `attributes`"
                )
            is_blank = value == [] or (isinstance(value, str) and not value.strip())
            attributes[name] = None if is_blank else cast(Value, value)
        if len(names) > MAX_ATTRIBUTES and sum(map(bool, names.values())) > MAX_ATTRIBUTES:
            raise InputError(
                "attributes", f"a catalogue may have at most {MAX_ATTRIBUTES} names of attributes"
            )
        return attributes

    def _features(self, item_id: str, values: ItemValues) -> Patch:
        raw = values.features("item_id", item_id)
        try:
            return self._versions.deployment.active.schema.parse("item", raw)
        except InputError as error:
            hint = ". Other values go under `attributes`" * error.problem.startswith("no such")
            raise InputError(error.field, error.problem + hint) from None

    async def _catch_up(self) -> None:
        self._sync.check_owner()
        await self._sync.follow_items()
        if not self._sync.knows_items:
            raise StoreError("the store is refilling, so an item's earlier changes could be lost")

    def _state(self, item_id: str) -> ItemState:
        if state := self._versions.items.get(item_id):
            return state
        catalogue = self._versions.deployment.active.catalogue
        is_withdrawn = item_id in catalogue.positions and catalogue.offered(item_id) is None
        return ItemState(0, item_id, withdrawn=is_withdrawn)

    async def _write(self, edits: Mapping[str, Sequence[_Edit]]) -> None:
        """If another writer changed an item first, the edits are made again on what that one left."""
        waiting = list(edits)
        for _ in range(_ATTEMPTS):
            now, states, bases = time.time(), [], []
            for item_id in waiting:
                after = before = self._state(item_id)
                for edit in edits[item_id]:
                    after = edit.of(after)
                if after != before or not before.received_at:
                    # Later than the last change, even if that writer's clock ran ahead.
                    after = replace(after, received_at=max(now, before.received_at + _TICK))
                # Even if nothing changes, since the store may have lost what this worker remembers.
                states.append(after)
                bases.append(before.received_at)
            waiting = await self._store.put_items(states, bases)
            refused = set(waiting)
            await self._versions.apply([state for state in states if state.item_id not in refused])
            if not waiting:
                return
            await self._sync.follow_items()
        raise StoreError("other writers keep changing these items")

    async def put(self, item_id: str, values: ItemValues) -> Item:
        """Replace an item's features, and offer it again if it was withdrawn. Attributes are patched."""
        features = {name: one for name, one in self._features(item_id, values).items() if one is not None}
        await self._catch_up()
        attributes = self._attributes(values.named_attributes, self._attribute_names())
        catalogue = self._versions.deployment.active.catalogue
        title = values.title or catalogue.titles[catalogue.locate([item_id])[0]] or item_id
        # A model may read the title as a text.
        features |= self._versions.deployment.active.schema.salvage("item", {"title": title})
        await self._write({item_id: [_Edit(Item(item_id, title, features, {}), None, attributes, False)]})
        catalogue = self._versions.deployment.active.catalogue
        return catalogue.item(catalogue.positions[item_id])

    def _edit(self, entry: ItemPatch, names: dict[str, str | None]) -> _Edit:
        patch = self._features(entry.item_id, entry)
        if "title" in entry.model_fields_set:
            patch["title"] = entry.title or entry.item_id
        return _Edit(None, patch, self._attributes(entry.named_attributes, names), entry.withdrawn)

    async def patch(self, entries: Sequence[ItemPatch]) -> int:
        """Check every entry before storing any. Return how many items are new."""
        await self._catch_up()
        edits: dict[str, list[_Edit]] = {}
        names = self._attribute_names()
        async for part in paced(enumerate(entries), _PART):
            for at, entry in part:
                try:
                    edits.setdefault(entry.item_id, []).append(self._edit(entry, names))
                except InputError as error:
                    raise InputError(
                        f"items.{at}.{error.field.removeprefix('item.')}", error.problem
                    ) from None
        listed = self._versions.deployment.active.catalogue.positions
        created = sum(item_id not in listed for item_id in edits)
        async for some in paced(edits.items(), _PART):
            await self._write(dict(some))
        return created

    async def withdraw(self, item_id: str) -> None:
        await self._catch_up()
        if not any(item_id in engine.catalogue.positions for engine in self._versions.deployment.engines):
            raise NotFoundError("no such item")
        await self._write({item_id: [_Edit(withdrawn=True)]})
