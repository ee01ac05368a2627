"""Choose the new rows that the candidate will be judged on."""

import numpy as np
import pyarrow as pa

from reelrank_training.arrays import Flags
from reelrank_training.retrain.fingerprint import row_hashes

SHARE = 1 / 3
MIN_ROWS, MAX_ROWS = 30, 20_000


def held_out(interactions: pa.Table, new: Flags, salt: int) -> Flags:
    """None of the rows, if they would be too few to judge by.

    They are drawn from the whole period, since a flood may lie anywhere in it, and by (user, item), since
    a click gives away the rating that follows it.
    """
    pairs = interactions.select(["user_id", "item_id"]).filter(new)
    draws = row_hashes(pairs.append_column("salt", pa.repeat(salt, len(pairs)))) / 2.0**64
    held = np.zeros(len(new), bool)
    held[new] = draws < min(SHARE, MAX_ROWS / max(len(pairs), 1))
    return held if held.sum() >= MIN_ROWS else np.zeros_like(held)
