"""A note in the registry of how many writes the store has acknowledged that are not yet archived.

If Redis and every worker die together, this is how the next worker can tell that writes were lost.
"""

import logging

import msgspec
from msgspec import Struct

from reelrank.registry import Registry
from reelrank.store.base import WriteCounts

log = logging.getLogger(__name__)

_FILE, _FORMAT = "receipts.json", 1


class _Note(Struct):
    format_version: int
    counts: WriteCounts


def read_counts(registry: Registry) -> WriteCounts:
    text = registry.read(_FILE)
    try:
        note = text and msgspec.json.decode(text, type=_Note)
    except msgspec.DecodeError as error:
        log.warning("%s is corrupt, so an earlier loss of writes may go unnoticed: %s", _FILE, error)
        return {}
    return note.counts if note and note.format_version == _FORMAT else {}


def write_counts(registry: Registry, counts: WriteCounts) -> None:
    registry.check_present()
    registry.write(_FILE, msgspec.json.encode(_Note(_FORMAT, counts)))


def drop_counts(registry: Registry) -> None:
    registry.remove(_FILE)
