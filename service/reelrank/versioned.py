"""Decode a JSON file of the registry that states its format."""

from typing import Protocol, TypeVar

import msgspec

from reelrank.errors import RegistryError


class Versioned(Protocol):
    @property
    def format_version(self) -> int: ...


T = TypeVar("T", bound=Versioned)


def decoded(
    name: str, text: bytes, kind: type[T], version: int, remedy: str = "Restore it, or delete it"
) -> T:
    try:
        found = msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RegistryError(f"{name} is corrupt: {error}. {remedy}") from None
    if found.format_version != version:
        raise RegistryError(f"{name} has format {found.format_version}. Upgrade reelrank.")
    return found
