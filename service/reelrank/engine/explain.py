"""Split a prediction's logit into the model's own terms."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from reelrank.engine.engine import Engine, Instance
from reelrank.engine.graphs import ItemTables, slots
from reelrank.engine.model import probabilities
from reelrank.features.encoder import Vocabulary


class Contribution(Struct, gc=False):
    name: str
    value: float


class Explanation(NamedTuple):
    probability: float
    logit: float
    base: float
    contributions: list[Contribution]
    unknown: list[str]


def explain(engine: Engine, instance: Instance, vocabulary: Vocabulary | None = None) -> Explanation:
    """Contributions are each field's linear term, each pair of fields, and the deep part, largest first."""
    model, graphs, calibration = engine.model, engine.manifest.graphs, engine.manifest.calibration
    query, item = engine.query(instance.situation, vocabulary), engine.encode_item(instance)
    vector, hidden, query_terms = model.query_graph.run(
        ["vector", "hidden", "terms"], model.query_feed([query])
    )
    item_vector, item_hidden, item_terms = model.item_graph.run(["vector", "hidden", "terms"], slots([item]))
    (deep,) = ItemTables(item_vector, item_hidden).score(
        model.pair_graph, ["deep"], vector, hidden, np.zeros(1, np.int64)
    )

    names = graphs.query_terms + graphs.item_terms
    terms = engine.checked(np.vstack([query_terms[0], item_terms[0]])).astype(np.float64)
    products = terms[:, :-2] @ terms[:, :-2].T
    parts = list(zip(names, terms[:, -2], strict=True))
    parts += [(f"{name} x {name}", inner) for name, inner in zip(names, terms[:, -1], strict=True) if inner]
    parts += [(f"{names[a]} x {names[b]}", products[a, b]) for a, b in combinations(range(len(names)), 2)]
    parts.append(("deep", deep[0]))

    contributions = [Contribution(name, calibration.slope * float(value)) for name, value in parts]
    contributions.sort(key=lambda contribution: -abs(contribution.value))
    base = calibration.slope * graphs.bias + calibration.intercept
    logit = base + sum(contribution.value for contribution in contributions)
    unknown = list(dict.fromkeys(query.encoded.unknown + item.unknown))
    return Explanation(float(probabilities(np.array([logit]))[0]), logit, base, contributions, unknown)
