"""Who was erased, and when. Names carry it all, so that one listing reads the whole ledger."""

from reelrank.errors import RegistryError
from reelrank.features.changes import ItemState
from reelrank.registry import Registry
from reelrank.store.records import LogEntry, digest

_FOLDER, _FORMAT = "erased", "v1"

# A user's digest -> the time of their latest erasure.
Erasures = dict[str, float]


def record_erasure(registry: Registry, user: str, erased_at: float) -> None:
    registry.check_present()
    registry.write(f"{_FOLDER}/{_FORMAT}-{user}-{erased_at!r}", b"")


def read_erasures(registry: Registry) -> Erasures:
    erasures: Erasures = {}
    for name in registry.names(_FOLDER):
        if name.startswith("."):
            continue
        if not name.startswith(f"{_FORMAT}-"):
            raise RegistryError(f"{_FOLDER}/{name} is of a format that this release does not know")
        _, user, time = name.split("-")
        erasures[user] = max(erasures.get(user, 0), float(time))
    return erasures


def is_erased(entry: LogEntry, erasures: Erasures) -> bool:
    """What a user does after their erasure counts again."""
    if not erasures or isinstance(entry, ItemState):
        return False
    return entry.received_at <= erasures.get(digest(entry.user_id), 0)
