"""Warn of a context column that alone gives the label away, such as the time spent after a click."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from reelrank.features.schema import LIST_SEPARATOR, Feature, Schema
from reelrank_training.data.table import sample

LEAK_AUC = 0.98
LEAST_PER_CLASS = 8
MOST_BINS = 100


def _groups(values: pa.ChunkedArray, feature: Feature) -> NDArray[np.intp]:
    """A group per category or range of numbers. Being missing is one too, and often the leak."""
    if feature.kind == "numeric":
        bins = min(MOST_BINS, int(len(values) ** 0.5))
        edges = pc.quantile(values, np.linspace(0, 1, bins), interpolation="lower").drop_null().to_numpy()
        numbers = values.to_numpy()
        return np.where(np.isnan(numbers), len(edges) + 1, np.searchsorted(edges, numbers))
    if feature.kind == "list":
        values = pc.binary_join(values, LIST_SEPARATOR)
    return np.asarray(pc.index_in(values, pc.unique(values)), np.intp)


def leak_warnings(file: str, interactions: pa.Table, schema: Schema) -> list[str]:
    """Click rates come from half of the rows and are judged on the rest, so rare values prove nothing."""
    rows = sample(interactions)
    clicked = rows["clicked"].to_numpy()
    judged = np.random.default_rng(1).random(len(rows)) < 0.5
    if min(clicked[judged].sum(), (~clicked[judged]).sum()) < LEAST_PER_CLASS:
        return []
    warnings = []
    for feature in schema.on("context"):
        groups = _groups(rows[feature.key], feature)
        clicks = np.bincount(groups, clicked & ~judged)
        rates = (clicks + clicked.mean()) / (np.bincount(groups, ~judged) + 1)
        auc = roc_auc_score(clicked[judged], rates[groups[judged]])
        if auc >= LEAK_AUC:
            warnings.append(
                f"warning: {file}, column {feature.name!r} alone gives the label away (AUC {auc:.3f}); "
                f'if it is known only after the click, set it to "ignore" under [data.context]'
            )
    return warnings
