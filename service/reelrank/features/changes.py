"""What every worker is told about items. Stored formats: add fields with defaults, never reorder."""

from msgspec import Struct, field

from reelrank.features.schema import Values


class ItemState(Struct, tag_field="kind", tag="item", gc=False):
    """An item's whole state after a change. Without a title, only `withdrawn` differs from the bundle's."""

    received_at: float
    item_id: str
    title: str | None = None
    features: Values = field(default_factory=dict)
    withdrawn: bool = False


class RecentEvent(Struct, array_like=True, gc=False):
    """An event as the feed holds it, for the items' live counts. `user` is a digest of the id."""

    user: str
    item_id: str
    type: str
    rating: float | None
    timestamp: float
    received_at: float
