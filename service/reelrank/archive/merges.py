"""Whose an event is, once visitors have been merged into users."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# A user may be merged into another in turn. Two merges at one moment could make a circle, hence a limit.
_LONGEST_CHAIN = 16


def _one_step(user_ids: pa.Array, times: np.ndarray, merges: pa.Table) -> pa.Array | None:
    """Each row goes to the first merge of its user that reaches its time. None if no row has one."""
    visitors = pc.unique(merges["user_id"])
    of_merge = pc.index_in(merges["user_id"], visitors).to_numpy()
    of_row = pc.index_in(user_ids, visitors).fill_null(-1).to_numpy()
    rows, untils = np.flatnonzero(of_row >= 0), merges["until"].to_numpy()
    # One number for a visitor and a time, so that one search finds the merge.
    moments = np.unique(untils)
    keys = of_merge.astype(np.int64) * (len(moments) + 1) + np.searchsorted(moments, untils)
    wanted = of_row[rows].astype(np.int64) * (len(moments) + 1) + np.searchsorted(moments, times[rows])
    order = np.argsort(keys, kind="stable")
    places = np.searchsorted(keys[order], wanted)
    found = order[np.minimum(places, len(order) - 1)]
    is_moved = (places < len(order)) & (of_merge[found] == of_row[rows])
    if not is_moved.any():
        return None
    mask = np.zeros(len(user_ids), bool)
    mask[rows[is_moved]] = True
    owners = merges["into"].take(found[is_moved]).combine_chunks().cast(user_ids.type)
    return pc.replace_with_mask(user_ids, mask, owners)


def with_owners(rows: pa.Table, merges: pa.Table) -> pa.Table:
    """`rows` have a `user_id` and a `timestamp`. `merges` are the archive's entries of kind "merged_into"."""
    if not len(merges) or not len(rows):
        return rows
    user_ids, times = rows["user_id"].combine_chunks(), rows["timestamp"].to_numpy()
    for _ in range(_LONGEST_CHAIN):
        if (moved := _one_step(user_ids, times, merges)) is None:
            break
        user_ids = moved
    return rows.set_column(rows.column_names.index("user_id"), "user_id", user_ids)
