"""What the service is told about items. A stored format: add fields with defaults, never reorder."""

from msgspec import Struct, field

from reelrank.features.schema import Values


class ItemState(Struct, tag_field="kind", tag="item", gc=False):
    """An item's whole state after a change. Without a title, only `withdrawn` differs from the bundle's."""

    received_at: float
    item_id: str
    title: str | None = None
    features: Values = field(default_factory=dict)
    withdrawn: bool = False
