"""What a bundle says about itself, and the graphs' interface.

With N rows, S slots (the widths of a side's fields), H = `history_length` and F named fields:

    query.onnx  rows int64[N,S], weights float[N,S], history int64[N,H], ratings float[N,H]
                -> vector[N,D], hidden[N,W], pull[N,H], terms[N,F,k+2]
    item.onnx   rows int64[N,S], weights float[N,S]
                -> vector[N,D], hidden[N,W], terms[N,F,k+2]
    pair.onnx   query_vector[Q,D], query_hidden[Q,W], item_vectors[T,D], item_hidden[T,W],
                positions int64[N]   (each query takes the next N / Q positions)
                -> raw[N], deep[N]
    ranker.onnx features float[N,C] -> score[N]

The dot product of the two vectors' first `fm_width` columns is the FM's output, and that of the
other columns is the two-tower model's. `hidden` is a side's share of the MLP's first layer.
Where the model has a term for repeats, item codes follow it: H for a query, and one for an item.
`raw` is the FM's output plus `deep`. `pull` weighs each history entry's neighbours.
`terms` holds, per field, its pooled embedding (k), its linear term, and the sum of the pairs inside
it, so that `raw` = `bias` + the last two columns + the dot products of all pairs of fields + `deep`.
A graph may leave out an input that it does not use.
"""

import secrets
from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec import Struct, field

from reelrank.features.encoder import Layout
from reelrank.features.schema import Schema

FORMAT_VERSION = 3
# From this share of repeats on, a log is measured with the seen items, and its ranker learns about them.
FULL_OF_REPEATS = 0.1


def new_version() -> str:
    """A name that sorts by age."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


class Calibration(Struct, frozen=True):
    """logit = slope * raw + intercept. The expected rating is linear between the knots of `raw`."""

    slope: float
    intercept: float
    raw_knots: tuple[float, ...] = ()
    rating_knots: tuple[float, ...] = ()


class Ranker(Struct, frozen=True):
    """What scores "what next?": `ranker.onnx`, or for want of one a weighted sum. See `engine.features`."""

    # The graph's input columns.
    features: tuple[str, ...] = ()
    # By feature. They serve only without a graph, in place of the features' priors.
    weights: dict[str, float] = field(default_factory=dict)


class Graphs(Struct, frozen=True):
    """`query_terms` and `item_terms` name the rows of each side's `terms`."""

    fm_width: int
    bias: float
    query_terms: tuple[str, ...]
    item_terms: tuple[str, ...]


class Manifest(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    version: str
    # Unix time just before the job read its data. A user erased later is masked when serving.
    as_of: float
    model: str
    schema: Schema
    layout: Layout
    graphs: Graphs
    calibration: Calibration
    ranker: Ranker = Ranker()
    # "rows", "users" and "items".
    counts: dict[str, int]
    # The latest time in the log, if it has times.
    log_end: float | None = None
    # The share of the likes whose item was already in the user's history. None if it was not measured.
    repeat_share: float | None = None
    # The validation replay's figures by contender ("model", "trending", ...), then by name.
    replay: dict[str, dict[str, float]] = field(default_factory=dict)
    # Validation figures by contender ("model", "most_liked", ...), then by name ("auc", ...).
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    # What the training job needs to fit this version again. Serving never reads it.
    recipe: dict[str, object] = field(default_factory=dict)

    @property
    def trained_items(self) -> int:
        """The catalogue's first items have an embedding of their own."""
        return self.layout.item[0].size - 1

    @property
    def is_full_of_repeats(self) -> bool:
        return (self.repeat_share or 0) >= FULL_OF_REPEATS


def against_rules(replay: Mapping[str, Mapping[str, float]]) -> str | None:
    """How the model fares in a replay against the best simple rule."""
    if not replay:
        return None
    ndcg = {name.replace("_", " "): figures["ndcg@10"] for name, figures in replay.items()}
    ours = ndcg.pop("model")
    rule = max(ndcg, key=ndcg.__getitem__)
    if ours <= ndcg[rule]:
        return f"A simple rule wins: {rule} has an NDCG@10 of {ndcg[rule]:.3f}, and the model {ours:.3f}."
    return f"The model's NDCG@10 of {ours:.3f} beats the best simple rule: {rule}, with {ndcg[rule]:.3f}."
