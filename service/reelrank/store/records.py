"""What the store holds. These shapes are a stored format: add fields with defaults, never reorder."""

import hashlib
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field, msgpack

from reelrank.features.changes import ItemState
from reelrank.features.history import History
from reelrank.features.schema import Values

STORE_FORMAT = 1

EventType = Literal["impression", "click", "rating"]


def digest(text: str) -> str:
    """Stands for a user's text where that cannot go: in a key or a file name, or after an erasure."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Event(Struct, tag_field="kind", tag="event", omit_defaults=True, gc=False):
    """`received_at` is the server's clock; `timestamp` is when the client says that it happened."""

    event_id: str
    received_at: float
    user_id: str
    item_id: str
    type: EventType
    timestamp: float
    rating: float | None = None
    context: Values = field(default_factory=dict)
    request_id: str | None = None


class Profile(Struct, tag_field="kind", tag="profile", gc=False):
    received_at: float
    user_id: str
    features: Values


LogEntry = Event | Profile | ItemState
decode_entry = msgpack.Decoder(LogEntry).decode
decode_item = msgpack.Decoder(ItemState).decode


class LiveUser(Struct, array_like=True, gc=False):
    """What the service has been told about a user. It outlives versions."""

    history: History = field(default_factory=History)
    features: Values | None = None
    features_at: float = 0
    erased_at: float = 0

    @classmethod
    def of(cls, entry: Event | Profile) -> "LiveUser | None":
        """What an entry adds to its user. An impression adds nothing."""
        if isinstance(entry, Profile):
            return cls(features=entry.features, features_at=entry.received_at)
        if entry.type == "impression":
            return None
        return cls(History([entry.timestamp], [entry.item_id], [entry.rating]))

    @classmethod
    def union(cls, parts: Iterable["LiveUser"]) -> "LiveUser":
        """The same in any order and however often a part comes, so a refill can race with writes."""
        parts = list(parts)
        newest = max(parts, key=lambda part: part.features_at)
        history = parts[0].history.merged(History.of(e for part in parts[1:] for e in part.history.entries()))
        return cls(history, newest.features, newest.features_at, max(part.erased_at for part in parts))

    def frame(self) -> bytes:
        """Frames can be concatenated, so a store adds to a user without decoding them."""
        packed = msgpack.encode(self)
        return len(packed).to_bytes(4) + packed


_decode_live = msgpack.Decoder(LiveUser).decode


def decode_live(packed: bytes) -> LiveUser:
    parts, start = [], 0
    while start < len(packed):
        end = start + 4 + int.from_bytes(packed[start : start + 4])
        parts.append(_decode_live(packed[start + 4 : end]))
        start = end
    return parts[0] if len(parts) == 1 else LiveUser.union(parts)
