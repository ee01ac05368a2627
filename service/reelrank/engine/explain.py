"""Why: a prediction's logit as the click model's own terms, and what lifted a ranked item."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from reelrank.engine.blend import Mix, Scorer
from reelrank.engine.engine import Engine
from reelrank.engine.graphs import ItemTables, Positions, slots
from reelrank.engine.query import Instance, Query, QueryContext
from reelrank.engine.signals.base import Cause
from reelrank.engine.signals.click import probabilities
from reelrank.events import type_and_rating
from reelrank.features.encoder import Vocabulary
from reelrank.features.history import History

# Smaller differences are float32 rounding.
_LEAST_LIFT = 1e-4
# A cause is measured against this many of the most popular items, and is named if it lifts by this much.
_REFERENCE_ITEMS, _LEAST_CAUSE = 200, 0.3


class Contribution(Struct, gc=False):
    name: str
    value: float


class Explanation(NamedTuple):
    probability: float
    logit: float
    base: float
    contributions: list[Contribution]
    unknown: list[str]


class Reason(Struct, gc=False):
    """Without this item in the history, the ranked item's score would be `lift` lower."""

    item_id: str
    title: str | None
    # Of its latest event. An item of `similar_to` or `goes_with` counts as a click.
    type: str
    rating: float | None
    lift: float


class Why(Struct, gc=False, omit_defaults=True):
    """What lifts an item most above the popular ones, and which item did. `terms` add up to the score."""

    cause: Cause
    terms: dict[str, float]
    item_id: str | None = None
    title: str | None = None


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
    terms = engine.signals.click.checked(np.hstack([query_terms, item_terms])).astype(np.float64)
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
    return Explanation(float(probabilities(np.array([logit]))[0]), logit, base, contributions, unknown)


def _reasons(
    engine: Engine, context: QueryContext, vocabulary: Vocabulary | None, mix: Mix, positions: Positions
) -> list[Reason | None]:
    """Score again with each seed, or each item of the window, left out. A withdrawn one is never named."""
    catalogue, length = engine.catalogue, engine.layout.history_length
    entries = context.history.entries()
    named = dict.fromkeys(context.seeds) or {item_id: action for _, item_id, action in entries[-length:]}
    suspects = [
        (item_id, at, action)
        for item_id, action in named.items()
        if (at := catalogue.offered(item_id)) is not None
    ]
    if not suspects:
        return [None] * len(positions)

    def query_without(item_id: str | None) -> Query:
        if context.seeds:
            return engine.query(
                context._replace(seeds=["" if one == item_id else one for one in context.seeds]), vocabulary
            )
        kept = [entry for entry in entries if entry[1] != item_id]
        history = History(*map(list, zip(*kept[-length:], strict=True)))
        return engine.query(context._replace(history=history), vocabulary)

    queries = [query_without(None), *(query_without(item_id) for item_id, _, _ in suspects)]
    scorer = Scorer(engine.signals, engine.queries(queries), [mix] * len(queries))
    scores = scorer.scores(np.arange(len(queries)), np.tile(positions, (len(queries), 1)))
    lifts = scores[0] - scores[1:]
    found: list[Reason | None] = []
    for strongest, lift in zip(lifts.argmax(axis=0).tolist(), lifts.max(axis=0).tolist(), strict=True):
        item_id, at, action = suspects[strongest]
        reason = Reason(item_id, catalogue.titles[at], *type_and_rating(action), lift)
        found.append(reason if lift > _LEAST_LIFT else None)
    return found


def explanations(
    engine: Engine,
    context: QueryContext,
    vocabulary: Vocabulary | None,
    mix: Mix,
    purpose: str | None,
    positions: Positions,
) -> list[tuple[Reason | None, Why]]:
    signals, count = engine.signals, len(positions)
    stranger = context._replace(history=History(), seeds=())
    queries = engine.queries([engine.query(one, vocabulary) for one in (context, stranger)])
    both = np.append(positions, np.arange(min(_REFERENCE_ITEMS, engine.catalogue.stranger)))
    own, anyone = (signals.values(queries, row, both) * mix.weights for row in range(2))
    personal: Cause = "similar" if purpose == "similar" else "basket" if purpose == "basket" else "history"
    lifts: dict[Cause, NDArray[np.float64]] = defaultdict(lambda: np.zeros(len(both)))
    columns = {"click": slice(1)}
    for signal, span in signals.spans.items():
        columns[next(iter(signal.terms)).partition(".")[0]] = span
        if signal.cause == "history":
            # What a model would give the item without any history is its popularity over again.
            lifts[personal] += (own - anyone)[:, span].sum(axis=1)
        elif signal.cause != "popularity":
            lifts[signal.cause] += own[:, span].sum(axis=1)
    above = {cause: lift[:count] - np.median(lift[count:]) for cause, lift in lifts.items()}
    found = []
    for at, because in enumerate(_reasons(engine, context, vocabulary, mix, positions)):
        terms = {name: value for name, span in columns.items() if (value := float(own[at, span].sum()))}
        causes = {cause: lift[at] for cause, lift in above.items() if cause != personal or because}
        cause: Cause = max(causes, key=causes.__getitem__, default=personal)
        if causes.get(cause, 0) < _LEAST_CAUSE:
            cause = personal if context.seeds and because else "popularity"
        source = because if cause == personal else None
        why = Why(cause, terms, source.item_id if source else None, source.title if source else None)
        found.append((because, why))
    return found
