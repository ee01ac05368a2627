"""Who was erased, and when. Names carry it all, so that one listing reads the whole ledger."""

from reelrank.errors import RegistryError
from reelrank.registry import Registry
from reelrank.store.records import Erasures as Erasures

_FOLDER, _FORMAT = "erased", "v1"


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
