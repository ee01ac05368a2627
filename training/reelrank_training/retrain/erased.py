"""Leave out what erased users did before their erasure."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.archive.erasures import Erasures
from reelrank.store.records import digest
from reelrank_training.arrays import Floats
from reelrank_training.data.dataset import Dataset
from reelrank_training.data.table import counted
from reelrank_training.encoding.columns import positions_in


def erased_at(user_ids: pa.ChunkedArray, erasures: Erasures) -> Floats:
    """Per id, the time of its latest erasure, or 0."""
    if not erasures:
        return np.zeros(len(user_ids))
    distinct = pc.unique(user_ids)
    times = np.array([erasures.get(digest(user_id), 0.0) for user_id in distinct.to_pylist()], float)
    return times[positions_in(user_ids, distinct)]


def without_erased(dataset: Dataset, erasures: Erasures) -> Dataset:
    """For a data set read from files, which say nothing about when a row arrived."""
    gone = erased_at(dataset.users["user_id"], erasures) > 0
    if not gone.any():
        return dataset
    ids, rows = dataset.users["user_id"].filter(gone).combine_chunks(), dataset.interactions
    kept = rows.filter(pc.invert(pc.is_in(rows["user_id"], value_set=ids)))
    note = f"left out {counted(len(ids), 'erased user')}, with {counted(len(rows) - len(kept), 'row')}"
    return replace(
        dataset, interactions=kept, users=dataset.users.filter(~gone), notes=(*dataset.notes, note)
    )
