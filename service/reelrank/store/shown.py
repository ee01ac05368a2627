"""What each user was shown lately, for `rotate`.

A user's record has a line per impression: its time in milliseconds, as 13 digits, and the item's id as JSON.
So a store adds to it without decoding it, and lines sort by time. `redis_scripts` has `added` in Lua.
"""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import json

from reelrank.events import IMPRESSION
from reelrank.store.records import Event, UserEntry

ITEMS = 250
# A record goes this long after its last impression. Most visitors never return.
SECONDS = 35 * 24 * 3600
# A record is cut back to ITEMS each time that it has grown by this much.
SPARE_BYTES = 2048
_DIGITS = 13

_encode = json.Encoder().encode


def line(timestamp: float, item_id: str) -> bytes:
    return b"%013d%b\n" % (min(max(timestamp * 1000, 0), 10**_DIGITS - 1), _encode(item_id))


def records(entries: Iterable[tuple[str, UserEntry]]) -> dict[str, bytes]:
    """The impressions among these entries, by the digests that they come with."""
    lines = defaultdict(list)
    for user, entry in entries:
        if type(entry) is Event and entry.type == IMPRESSION:
            lines[user].append(line(entry.timestamp, entry.item_id))
    return {user: b"".join(own) for user, own in lines.items()}


def _newest(record: bytes) -> list[bytes]:
    latest = {one[_DIGITS:]: one for one in sorted(record.splitlines(True))}
    return sorted(latest.values(), reverse=True)[:ITEMS]


def added(record: bytes, lines: bytes) -> bytes:
    grown = record + lines
    return b"".join(_newest(grown)) if len(grown) // SPARE_BYTES > len(record) // SPARE_BYTES else grown


def decode(record: bytes) -> tuple[list[str], list[float]]:
    """Item ids, newest first, and when each was last shown."""
    lines = _newest(record)
    item_ids = json.decode(b"[%b]" % b",".join([one[_DIGITS:] for one in lines]))
    return item_ids, [int(one[:_DIGITS]) / 1000 for one in lines]
