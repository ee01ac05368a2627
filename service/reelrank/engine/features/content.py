"""How like the user's items an item is, by what it is."""

import numpy as np

from reelrank.bundle.recent import Records
from reelrank.engine.compiled import Floats, Positions, kernel
from reelrank.engine.content import ASPECTS
from reelrank.engine.features.base import Group, Lists
from reelrank.engine.request import Batch


@kernel
def _probes(vectors: Floats, profiles: Records, own_items: Records) -> Floats:
    probes = np.zeros((len(profiles), 2, vectors.shape[1]), np.float32)
    for request in range(len(profiles)):
        for own in own_items[request, : profiles[request]["size"]]:
            # To have chosen an item says something, whatever the user then made of it.
            weight, vector = np.float32((1 + own["liking"]) / 2), vectors[own["item"]]
            for span, share in enumerate((own["long"] * weight, own["short"] * weight)):
                probe = probes[request, span]
                for column in range(len(vector) if share else 0):
                    probe[column] += share * vector[column]
    return probes


def probes(batch: Batch) -> Floats:
    """For each request, the mean vector of the user's items, and that of their last few."""
    return _probes(batch.engine.content.vectors, batch.profiles, batch.items)


@kernel
def _fill_likeness(
    vectors: Floats,
    parts: Positions,
    probes: Floats,
    spans: Positions,
    items: Positions,
    rows: Floats,
    first: int,
) -> None:
    for request, start, end in spans:
        for low, high, aspect in parts:
            long, short = probes[request, 0, low:high], probes[request, 1, low:high]
            for row in range(start, end):
                vector, by_long, by_short = vectors[items[row], low:high], np.float32(0), np.float32(0)
                for column in range(len(vector)):
                    by_long, by_short = (
                        by_long + long[column] * vector[column],
                        by_short + short[column] * vector[column],
                    )
                rows[row, first + 2 * aspect] += by_long
                rows[row, first + 2 * aspect + 1] += by_short


@kernel
def _fill_amounts(
    amounts: Floats,
    profiles: Records,
    own_items: Records,
    spans: Positions,
    items: Positions,
    rows: Floats,
    first: int,
) -> None:
    for request, start, end in spans:
        usual, size = 0.0, profiles[request]["size"]
        for own in own_items[request, :size]:
            usual += own["long"] * amounts[own["item"]]
        for row in range(start, end):
            rows[row, first], rows[row, first + 1] = (
                amounts[items[row]],
                abs(amounts[items[row]] - usual) * (size > 0),
            )


def fill(lists: Lists, first: int) -> None:
    batch, _, spans, items, rows = lists
    content = batch.engine.content
    _fill_likeness(content.vectors, content.parts, batch.once(probes), spans, items, rows, first)
    _fill_amounts(content.amounts, batch.profiles, batch.items, spans, items, rows, first + 2 * len(ASPECTS))


CONTENT = Group(
    {
        **{f"content.{aspect}_{span}": 0.4 for aspect in ASPECTS for span in ("long", "short")},
        "popularity.amount": 0.0,
        "habits.amount_distance": 0.0,
    },
    fill,
)
