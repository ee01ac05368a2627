"""A prediction's logit as the click model's own terms."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from reelrank.engine.click import probabilities
from reelrank.engine.engine import Engine
from reelrank.engine.graphs import ItemTables, slots
from reelrank.engine.query import Instance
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


def logit_terms(
    engine: Engine, instances: Sequence[Instance], vocabulary: Vocabulary | None = None
) -> dict[tuple[str, ...], NDArray[np.float64]]:
    """Per instance: the linear term of one field, the product of two, and the deep part, which names none."""
    model, graphs, outputs = engine.model, engine.manifest.graphs, ["vector", "hidden", "terms"]
    queries = [engine.query(instance.context, vocabulary) for instance in instances]
    vector, hidden, query_terms = model.query_graph.run(outputs, engine.feed(queries))
    *item, item_terms = model.item_graph.run(outputs, slots([engine.encode_item(one) for one in instances]))
    (deep,) = ItemTables(*item).score(model.pair_graph, ["deep"], vector, hidden, np.arange(len(instances)))

    names = graphs.query_terms + graphs.item_terms
    terms = engine.click.checked(np.hstack([query_terms, item_terms])).astype(np.float64)
    products = terms[..., :-2] @ terms[..., :-2].mT
    parts: dict[tuple[str, ...], NDArray[np.float64]] = {(n,): terms[:, at, -2] for at, n in enumerate(names)}
    parts |= {(name, name): terms[:, at, -1] for at, name in enumerate(names) if terms[:, at, -1].any()}
    parts |= {(names[a], names[b]): products[:, a, b] for a, b in combinations(range(len(names)), 2)}
    parts[()] = deep.astype(np.float64)
    return {fields: engine.manifest.calibration.slope * values for fields, values in parts.items()}


def explain(engine: Engine, instance: Instance, vocabulary: Vocabulary | None = None) -> Explanation:
    terms, calibration = logit_terms(engine, [instance], vocabulary), engine.manifest.calibration
    contributions = [
        Contribution(" x ".join(fields) or "deep", value.item()) for fields, value in terms.items()
    ]
    contributions.sort(key=lambda contribution: -abs(contribution.value))
    base = calibration.slope * engine.manifest.graphs.bias + calibration.intercept
    logit = base + sum(contribution.value for contribution in contributions)
    unknown = engine.predict([instance], vocabulary)[0].unknown
    return Explanation(probabilities(np.array([logit]))[0], logit, base, contributions, unknown)
