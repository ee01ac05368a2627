"""Log entries as earlier formats of the store held them."""

from msgspec import json, msgpack

from reelrank.store.records import Event, LogEntry

_CONTEXT = Event.__struct_fields__.index("context")

# Format 1 logged MessagePack.
entry_from_version1 = msgpack.Decoder(LogEntry).decode


def event_from_version2(line: bytes) -> Event:
    """Format 2 logged most events as their fields with commas between, and the context as JSON text."""
    fields = json.decode(b"[%b]" % line)
    fields[_CONTEXT] = json.decode(fields[_CONTEXT] or "{}")
    return Event(*fields)
