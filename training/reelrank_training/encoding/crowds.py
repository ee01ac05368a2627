"""Find the ids that stand for many people, such as "anonymous".

Such an id and one user's flood both have far too many rows. The crowd's rows are as good as anyone's, and the
flood's must be held back. A crowd likes about as often as others do, and it either comes from many devices
and places, or likes what everyone else likes.
"""

import numpy as np
import pyarrow as pa

from reelrank.features.schema import Schema
from reelrank_training.arrays import Flags, Ints

# A suspect has this share of the rows, this many, and this many times the usual user's.
_LEAST_SHARE, _LEAST_ROWS, _LEAST_FACTOR = 0.2, 500, 20
# Its odds of a like are within this factor of the others'.
_ODDS_FACTOR = 3.0
# The correlation of its likes of each item with the others'.
_LEAST_AGREEMENT = 0.5


def _sameness(groups: Ints, values: Ints) -> float:
    """The chance that two rows of one group have the same value."""
    both = np.unique(groups * (np.int64(values.max()) + 1) + values, return_counts=True)[1]
    sizes = np.bincount(groups)
    return float((both @ (both - 1.0)) / max(sizes @ (sizes - 1.0), 1))


def _is_of_many_places(table: pa.Table, schema: Schema, user: Ints, own: Flags) -> bool:
    """Whether it varies in something that a person seldom changes."""
    for feature in schema.on("context"):
        if feature.kind == "categorical":
            values = np.asarray(table[feature.key].combine_chunks().dictionary_encode("encode").indices)
            of_person, of_all = _sameness(user[~own], values[~own]), _sameness(0 * user[~own], values[~own])
            if of_person > (1 + of_all) / 2 > _sameness(0 * user[own], values[own]):
                return True
    return False


def _log_odds(liked: Flags) -> float:
    return float(np.log((liked.sum() + 1) / ((~liked).sum() + 1)))


def crowds(table: pa.Table, schema: Schema, user: Ints, item: Ints) -> Flags:
    """By user."""
    counts, liked = np.bincount(user), np.asarray(table["clicked"])
    least = max(_LEAST_SHARE * len(user), _LEAST_ROWS, _LEAST_FACTOR * np.median(counts[counts > 0]))
    found = counts >= least
    for suspect in np.flatnonzero(found):
        own = user == suspect
        likes = [np.sqrt(np.bincount(item[part], liked[part], item.max() + 1)) for part in (own, ~own)]
        agrees = all(one.std() for one in likes) and np.corrcoef(np.array(likes))[0, 1] > _LEAST_AGREEMENT
        # In a log of positives, everyone likes everything.
        gap = 0 if schema.feedback == "positive" else abs(_log_odds(liked[own]) - _log_odds(liked[~own]))
        found[suspect] = gap < np.log(_ODDS_FACTOR) and (
            agrees or _is_of_many_places(table, schema, user, own)
        )
    return found
