"""When each user's and item's row last changed in its file, so that the newer of a row and a PUT can win.

A file's own time will not do: a nightly export renews it without changing most rows.
"""

import io
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.registry import Registry
from reelrank_training.arrays import Flags, Floats
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.sources import Sources
from reelrank_training.retrain.fingerprint import row_hashes

_FILE = "retraining/source-rows-v1.npz"


def _modified(locations: Sequence[str]) -> float:
    """Of a folder, the newest file. Where there is no time to read, the change is taken to be now."""
    files = [one for path in map(Path, locations) for one in (path, *path.rglob("*")) if one.is_file()]
    return max((one.stat().st_mtime for one in files), default=time.time())


def _is_described(table: pa.Table) -> Flags:
    """An id that only the log names has a row too, which says nothing."""
    key = table.column_names[0]
    described = np.zeros(len(table), bool)
    for name in table.column_names[1:]:
        told = pc.not_equal(table[name], table[key]) if name == "title" else pc.is_valid(table[name])
        described |= np.asarray(told.fill_null(False))
    return described


def change_times(registry: Registry, dataset: Dataset, sources: Sources) -> dict[str, Floats]:
    """By "items" and "users", a time per row of `dataset`, or 0 if it has never been seen to change.

    By "listed", when each item first appeared. The registry keeps each row's hash and time for the next call.
    """
    content, now = registry.read(_FILE), time.time()
    before = dict(np.load(io.BytesIO(content), allow_pickle=False)) if content else None
    record = {"as_of": np.array(now)}
    for side, table, location in (
        ("items", dataset.items, sources.items),
        ("users", dataset.users, sources.users),
        ("listed", dataset.items.select(["item_id"]), sources.items),
    ):
        hashes, times = row_hashes(table), np.zeros(len(table))
        if before and f"{side}_hashes" in before:
            told = np.ones(len(table), bool) if side == "listed" else _is_described(table)
            # A copy can keep a file's old time.
            times[told] = np.clip(_modified([location] if location else sources.logs), before["as_of"], now)
            _, ours, theirs = np.intersect1d(hashes, before[f"{side}_hashes"], return_indices=True)
            times[ours] = before[side][theirs]
        record |= {side: times, f"{side}_hashes": hashes}
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **record)
    registry.write(_FILE, packed.getvalue())
    return {side: record[side] for side in ("items", "users", "listed")}
