"""Which files the archive and its snapshot consist of. Workers ask this without importing pyarrow.

archive/<number>-2.parquet   what one run moved out of the log; the number is the time in nanoseconds
snapshot/*.parquet           the part of those files that a store is refilled with
snapshot/index.json          the snapshot's segments, and which files they stand for
"""

from typing import Literal

import msgspec
from msgspec import Struct

from reelrank.errors import RegistryError
from reelrank.registry import Registry

ARCHIVE, SNAPSHOT = "archive", "snapshot"
INDEX = f"{SNAPSHOT}/index.json"
_INDEX_FORMAT = 1
# Files of format 1 have the number alone. No store was told of those.
_SUFFIX = "-2.parquet"

# Events that are history, and the rest: merges, and the latest state of each profile and item.
Series = Literal["events", "states"]


class DamagedFileError(RegistryError):
    def __init__(self, name: str, cause: object) -> None:
        super().__init__(
            f"{name} is corrupt: {cause}. Restore it from a backup, or go on without it: "
            "reelrank archive --skip-damaged"
        )


class Segment(Struct):
    name: str
    series: Series
    rows: int
    sources: list[str]


class Index(Struct):
    format_version: int
    segments: list[Segment] = []
    # Each file's size when it was last known to be whole.
    sizes: dict[str, int] = {}
    # The number and the latest time of the erasures that no file holds anything of.
    purged: tuple[int, float] = (0, 0)
    # Whether the snapshot stands for files that are gone.
    pruned: bool = False

    @classmethod
    def read(cls, registry: Registry) -> "Index":
        text = registry.read(INDEX)
        try:
            index = cls(_INDEX_FORMAT) if text is None else msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError as error:
            raise DamagedFileError(INDEX, error) from error
        if index.format_version != _INDEX_FORMAT:
            raise RegistryError(f"{INDEX} has format {index.format_version}. Upgrade reelrank.")
        return index

    def write(self, registry: Registry) -> None:
        registry.write(INDEX, msgspec.json.encode(self))


def file_name(number: int) -> str:
    return f"{ARCHIVE}/{number}{_SUFFIX}"


def number_of(name: str) -> int:
    """0 for a file that someone else has named."""
    digits = name.removeprefix(f"{ARCHIVE}/").removesuffix(_SUFFIX).removesuffix(".parquet")
    return int(digits) if digits.isdecimal() else 0


def parquet_sizes(registry: Registry, folder: str) -> dict[str, int]:
    found = sorted(registry.sizes(folder).items())
    return {f"{folder}/{name}": size for name, size in found if name.endswith(".parquet") and name[0] != "."}


def newest_number(names: list[str]) -> int:
    """Of the newest file that a store was told of."""
    return max((number_of(name) for name in names if name.endswith(_SUFFIX)), default=0)


class Contents(Struct):
    # The archive's files, oldest first.
    files: list[str]
    index: Index
    # Of those, and of the snapshot's.
    sizes: dict[str, int]

    @classmethod
    def read(cls, registry: Registry) -> "Contents":
        registry.check_present()
        # Before the index, so that a file which is deleted meanwhile is in one of the two.
        sizes = parquet_sizes(registry, ARCHIVE)
        return cls(list(sizes), Index.read(registry), sizes | parquet_sizes(registry, SNAPSHOT))

    @property
    def names(self) -> list[str]:
        return self.files + [segment.name for segment in self.index.segments]

    @property
    def resized(self) -> list[str]:
        """The files that may be damaged, since their size is not the one that the index has."""
        return [name for name, size in self.sizes.items() if size != self.index.sizes.get(name, size)]
