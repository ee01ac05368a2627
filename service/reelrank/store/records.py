"""What the store holds. These shapes are a stored format: add fields with defaults, never reorder."""

import time
from collections.abc import Iterable
from functools import reduce

from msgspec import Struct, field, msgpack
from msgspec.structs import astuple, replace

from reelrank.bundle.tables import decode_user
from reelrank.digests import digest as digest
from reelrank.events import action_of, enters_history
from reelrank.features.changes import ItemState
from reelrank.features.history import History
from reelrank.features.schema import Value, Values

STORE_FORMAT = 3
# A request reads at least this many of a user's newest entries. Older ones are set aside.
RECENT_ENTRIES = 2000
_SPARE_ENTRIES = 500
# Up to this length, sorting histories together is cheaper than merging them one by one.
_SHORT_HISTORY = 32

# A user's digest -> the time of their latest erasure.
Erasures = dict[str, float]


def cut(history: History, at: int) -> tuple[History, History]:
    columns = astuple(history)
    return History(*(column[:at] for column in columns)), History(*(column[at:] for column in columns))


def trimmed_user(packed: bytes) -> bytes:
    """A trained user with only their newest entries. A worker reads the others from its bundle."""
    # An entry's time alone takes this many bytes.
    if len(packed) < 9 * RECENT_ENTRIES:
        return packed
    record = decode_user(packed)
    return msgpack.encode(replace(record, history=cut(record.history, -RECENT_ENTRIES)[1]))


class Event(Struct, tag_field="kind", tag="event", omit_defaults=True, gc=False):
    """`received_at` is the server's clock; `timestamp` is when the client says that it happened."""

    event_id: str
    received_at: float
    user_id: str
    item_id: str
    type: str
    timestamp: float
    rating: float | None = None
    context: Values = field(default_factory=dict)
    request_id: str | None = None
    value: float | None = None
    order_id: str | None = None
    position: int | None = None
    variant: str | None = None
    # Whether it came with an event key, which any visitor of a page can read.
    public: bool = False
    # Whether it is public and the catalogue lacked its item, so that anyone may have made the item up.
    unlisted: bool = False


class Profile(Struct, tag_field="kind", tag="profile", omit_defaults=True, gc=False):
    received_at: float
    user_id: str
    features: Values
    # The one feature that this sets or clears. Left out, it replaces them all.
    patched: str | None = None


class MergedInto(Struct, tag_field="kind", tag="merged_into", gc=False):
    """The visitor's half of a merge: what they did up to `until`, and had not yet given away, is `into`'s."""

    received_at: float
    user_id: str
    into: str
    until: float


class MergedFrom(Struct, tag_field="kind", tag="merged_from", gc=False):
    """The user's half. It has the entries, since some may come from a bundle. `visitor` is a digest."""

    received_at: float
    user_id: str
    visitor: str
    until: float
    history: History


UserEntry = Event | Profile | MergedInto | MergedFrom
LogEntry = UserEntry | ItemState
decode_item = msgpack.Decoder(ItemState).decode


class LiveUser(Struct, array_like=True, gc=False):
    """What the service has been told about a user. It outlives versions."""

    history: History = field(default_factory=History)
    features: Values | None = None
    features_at: float = 0
    erased_at: float = 0
    # When older entries were last set aside, or 0 if this is the whole history.
    split_at: float = 0
    # By feature, the time and the value of its latest patch since `features_at`.
    patches: dict[str, tuple[float, Value | None]] | None = None
    # In order, the `until` of each merge that gave this history away, and the digest of who got it.
    merged_into: list[tuple[float, str]] | None = None
    # The digests of the visitors whose histories this user got.
    visitors: list[str] | None = None

    @classmethod
    def of(cls, entry: UserEntry) -> "LiveUser | None":
        """What an entry adds to its user. An impression adds nothing."""
        if isinstance(entry, Event):
            if not enters_history(entry.type):
                return None
            return cls(History([entry.timestamp], [entry.item_id], [action_of(entry.type, entry.rating)]))
        if isinstance(entry, MergedInto):
            return cls(merged_into=[(entry.until, digest(entry.into))])
        if isinstance(entry, MergedFrom):
            return cls(entry.history, visitors=[entry.visitor])
        if entry.patched:
            return cls(patches={entry.patched: (entry.received_at, entry.features.get(entry.patched))})
        return cls(features=entry.features, features_at=entry.received_at)

    @classmethod
    def union(cls, parts: Iterable["LiveUser"]) -> "LiveUser":
        """The same in any order and however often a part comes, so a refill can race with writes."""
        parts = list(parts)
        newest = max(parts, key=lambda part: part.features_at)
        patches = [named for part in parts if part.patches for named in part.patches.items()]
        patches.sort(key=lambda named: (named[1][0], repr(named)))
        long = [part.history for part in parts if len(part.history) > _SHORT_HISTORY]
        short = (part.history for part in parts if len(part.history) <= _SHORT_HISTORY)
        histories = [*long, History.of(entry for history in short for entry in history.entries())]
        return cls(
            reduce(History.merged, sorted(histories, key=lambda history: history.times[:1])),
            newest.features,
            newest.features_at,
            max(part.erased_at for part in parts),
            max(part.split_at for part in parts),
            {name: patch for name, patch in patches if patch[0] > newest.features_at} or None,
            sorted({merge for part in parts if part.merged_into for merge in part.merged_into}) or None,
            sorted({visitor for part in parts if part.visitors for visitor in part.visitors}) or None,
        )

    def split(self) -> tuple[bytes, bytes]:
        """The frame that requests read, and one of older entries to set aside, which is usually empty."""
        if len(self.history) <= RECENT_ENTRIES + _SPARE_ENTRIES:
            return self.frame(), b""
        older, newest = cut(self.history, -RECENT_ENTRIES)
        split_at = max(time.time(), self.split_at + 1)
        return replace(self, history=newest, split_at=split_at).frame(), LiveUser(older).frame()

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
