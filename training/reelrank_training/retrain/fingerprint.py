"""A bundle's record of the data that went into it, from which a later run tells what is new."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from reelrank.bundle import files
from reelrank.errors import BundleError
from reelrank.registry import Registry
from reelrank_training.arrays import Flags
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.sql import BATCH_ROWS, connect
from reelrank_training.recipe import Recipe
from reelrank_training.retrain.checks import SourceProfile

_FILE = "intake.npz"
# A column of the items that only retraining has.
ADDED_AT = "added_at"
# Rows from events did not have these when a bundle had format 1.
_LATER_COLUMNS = frozenset(["type", "value", "order_id", "position", "shown", "labelled"])


def row_hashes(table: pa.Table) -> NDArray[np.uint64]:
    """The same whatever the order of the columns, and for a missing column as for a null."""
    names = sorted(table.column_names)
    cells = [f"${at + 1} || c{at}::VARCHAR" for at in range(len(names))]
    # MD5, because DuckDB's own hash may change between releases.
    query = f"SELECT md5_number_lower(concat_ws(chr(31), {', '.join(cells)})) FROM cells"
    with connect() as connection:
        connection.register("cells", pa.table({f"c{at}": table[name] for at, name in enumerate(names)}))
        hashes = connection.sql(query, params=[f"{name}=" for name in names])
        return np.asarray(hashes.to_arrow_reader(BATCH_ROWS).read_all().column(0))


@dataclass(frozen=True)
class DataFingerprint:
    # Equal for two fits of the same rows, users and items by the same recipe, in whatever order.
    digest: str
    sources: SourceProfile
    # A short hash per row. A collision can only make a new row pass for an old one.
    keys: NDArray[np.uint32]

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        recipe: Recipe,
        withdrawn: Sequence[str] = (),
        sources: SourceProfile | None = None,
    ) -> "DataFingerprint":
        """Without `sources`, the data set is taken to be the source files alone."""
        rows = row_hashes(dataset.interactions)
        items = dataset.items.select([name for name in dataset.items.column_names if name != ADDED_AT])
        sums = [int(hashes.sum()) for hashes in (rows, row_hashes(dataset.users), row_hashes(items))]
        digest = hashlib.sha256(msgspec.json.encode([recipe, sums, withdrawn])).hexdigest()
        return cls(digest, sources or SourceProfile.of(dataset), rows.astype(np.uint32))

    @classmethod
    def read(cls, registry: Registry, version: str) -> "DataFingerprint":
        content = registry.bundle_file(version, _FILE)
        if content is None:
            raise BundleError(f"version {version} has no {_FILE}; run `reelrank-train fit` first")
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            sources = SourceProfile({"rows": int(stored["source_rows"])})
            if "sources" in stored:
                sources = msgspec.json.decode(str(stored["sources"]), type=SourceProfile)
            return cls(str(stored["fingerprint"]), sources, stored["keys"])

    def with_todays_keys(self, rows: pa.Table, current: "DataFingerprint") -> "DataFingerprint":
        """Without them, events that a bundle of format 1 has trained on would be held out as new ones."""
        if "users" in self.sources.counts:
            return self
        then = row_hashes(rows.select([name for name in rows.column_names if name not in _LATER_COLUMNS]))
        return replace(
            self, keys=np.append(self.keys, current.keys[np.isin(then.astype(np.uint32), self.keys)])
        )

    def write(self, directory: Path) -> None:
        with files.writing(directory):
            np.savez(
                directory / _FILE,
                fingerprint=self.digest,
                source_rows=self.sources.counts["rows"],
                sources=msgspec.json.encode(self.sources).decode(),
                keys=self.keys,
            )

    def count_among(self, interactions: pa.Table) -> int:
        """How many of these rows went into the version, or 0 if colliding hashes could account for them."""
        count = int(np.isin(row_hashes(interactions).astype(np.uint32), self.keys).sum())
        by_chance = len(interactions) * len(self.keys) / 2**32
        return round(count - by_chance) if count > by_chance + 4 * by_chance**0.5 else 0

    def share_of_sources_in(self, later: "DataFingerprint") -> float:
        """Of the rows that came from the source files, which are the first, the share that is still there."""
        own = self.keys[: self.sources.counts["rows"]]
        return float(np.isin(own, later.keys).mean()) if len(own) else 1.0

    def absent_from(self, earlier: "DataFingerprint") -> Flags:
        return ~np.isin(self.keys, earlier.keys)
