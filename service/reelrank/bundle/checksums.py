"""Seal a bundle's folder, and check it later."""

import hashlib
from pathlib import Path

import msgspec

from reelrank.errors import BundleError

CHECKSUMS = "checksums.json"


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seal(directory: Path) -> None:
    sums = {path.name: _sha256(path) for path in sorted(directory.iterdir()) if path.name != CHECKSUMS}
    (directory / CHECKSUMS).write_bytes(msgspec.json.format(msgspec.json.encode(sums)))


def verify(directory: Path, version: str) -> None:
    def damaged(problem: str) -> BundleError:
        return BundleError(f"bundle {version} is corrupt: {problem}. Promote another version, or fit again.")

    try:
        sums = msgspec.json.decode((directory / CHECKSUMS).read_bytes(), type=dict[str, str])
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        raise damaged(f"{CHECKSUMS} is missing or unreadable") from None
    present = {path.name for path in directory.iterdir()}
    for name, expected in sums.items():
        if name not in present:
            raise damaged(f"{name} is missing")
        if _sha256(directory / name) != expected:
            raise damaged(f"{name} does not match its checksum")
