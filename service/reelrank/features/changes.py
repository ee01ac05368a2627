"""What every worker is told about items. Stored formats: add fields with defaults, never reorder."""

from msgspec import Struct, field

from reelrank.features.schema import Schema, Side, Value, Values

# In the whole catalogue, and so on any item. Each name costs every worker some bytes for every item.
MAX_ATTRIBUTES = 64
# Named values that take the place of others. None clears one.
Patch = dict[str, Value | None]


def patched(schema: Schema, side: Side, features: Values, patch: Patch) -> Values:
    named = {name.casefold() for name in patch}
    kept = {name: value for name, value in features.items() if name.casefold() not in named}
    return kept | schema.salvage(side, patch)


class ItemState(Struct, tag_field="kind", tag="item", gc=False):
    """An item's whole state after a change. Without a title, it starts from the bundle's features."""

    received_at: float
    item_id: str
    title: str | None = None
    features: Values = field(default_factory=dict)
    withdrawn: bool = False
    # Laid over the features and the "title". With one, even an empty one, every version lists the item.
    patch: Patch | None = None
    # Laid over those of the items file.
    attributes: Patch | None = None


class RecentEvent(Struct, array_like=True, gc=False):
    """An event as the feed holds it, for the items' live counts. `user` is a digest of the id."""

    user: str
    item_id: str
    type: str
    rating: float | None
    timestamp: float
    received_at: float
