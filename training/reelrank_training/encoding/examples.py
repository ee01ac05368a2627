"""The graphs' inputs for chosen log rows, and the noise that prepares a model for real requests."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reelrank.features.encoder import Field
from reelrank.features.history import NO_ITEM, UNKNOWN_ITEM
from reelrank_training.arrays import Flags, Ints
from reelrank_training.encoding.columns import Slots
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.log import Window


class Examples(NamedTuple):
    query: Slots
    window: Window
    item: Slots

    def take(self, part: Ints | slice) -> "Examples":
        return Examples(self.query.take(part), self.window.take(part), self.item.take(part))


def examples(corpus: Corpus, rows: Ints, items: Ints, history_ends: Ints) -> Examples:
    """The users and contexts of `rows`, with the given items and pasts. The arrays are copies."""
    users = corpus.log.user[rows]
    return Examples(
        Slots.joined([corpus.user_slots.take(users), corpus.context_slots.take(rows)], len(rows)),
        corpus.histories.window(users, history_ends, corpus.layout.history_length),
        corpus.item_slots.take(items),
    )


def stale_examples(corpus: Corpus, rows: Ints, items: Ints, ends_by_user: Ints) -> Examples:
    """As requests made long after the training rows, with no event since."""
    stale = examples(corpus, rows, items, ends_by_user[corpus.log.user[rows]])
    drop_values(stale.query, corpus.layout.query, np.array([[f.kind == "time" for f in corpus.layout.query]]))
    return stale


def drop_values(slots: Slots, fields: Sequence[Field], dropped: Flags) -> None:
    """Make values unknown, in place. `dropped` is [examples, fields]."""
    widths = [field.width for field in fields]
    mask = np.repeat(dropped, widths, axis=1)
    unknown = Slots.joined([Slots.unknown(field, 1) for field in fields], 1)
    np.copyto(slots.rows, unknown.rows, where=mask)
    np.copyto(slots.weights, unknown.weights, where=mask)


def drop_entries(window: Window, rng: np.random.Generator, share: float) -> None:
    """Turn about `share` of the entries into the unknown item, in place."""
    count, length = window.items.shape
    picks = rng.binomial(count * length, share)
    places = rng.integers(count, size=picks), rng.integers(length, size=picks)
    window.items[places] = np.where(window.items[places] == NO_ITEM, NO_ITEM, UNKNOWN_ITEM)
