"""DeepFM (Guo et al., 2017), and the FM and SVD that it contains."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from reelrank.features.encoder import Field
from reelrank_training.arrays import Floats
from reelrank_training.encoding.columns import Slots
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.examples import Examples
from reelrank_training.encoding.log import Window
from reelrank_training.models.bags import Renumbering, bags
from reelrank_training.models.covariates import Covariates, knot_traits
from reelrank_training.models.embeddings import GaussianTable
from reelrank_training.models.fm import FieldTerms, factorization_machine, field_terms
from reelrank_training.models.history_fields import HistoryEncoder, standard_fields
from reelrank_training.models.ordinal import OrdinalLoss
from reelrank_training.recipe import ModelOptions

PREDICTION_BATCH = 4096


def _label(field: Field) -> str:
    return field.name if field.kind in ("id", "time") else f"{field.side}.{field.name}"


class DeepFM(nn.Module):
    """raw = bias + FM(fields) + MLP(the fields' vectors), with both parts reading one table.

    "fm" has no MLP, and "svd" reads only the two ids. Fields come in the order query, history, item.
    """

    def __init__(
        self, corpus: Corpus, options: ModelOptions, traits: Covariates, prior_deviation: float
    ) -> None:
        super().__init__()
        layout, ids_only = corpus.layout, options.kind == "svd"
        self.query_fields = layout.query[:1] if ids_only else layout.query
        self.item_fields = layout.item[:1] if ids_only else layout.item
        stored = sorted(layout.query + layout.item, key=lambda field: field.first_row)
        sizes = [field.size for field in stored]
        derived = (
            [] if ids_only else standard_fields(layout.history_length, corpus.schema.feedback == "rating")
        )
        self.history = HistoryEncoder(
            derived, layout.history_length, sum(sizes), corpus.trained_items, corpus.histories.ratings
        )
        self.query_names = (*map(_label, self.query_fields), *self.history.names)
        self.item_names = tuple(map(_label, self.item_fields))
        self.query_widths = [field.width for field in self.query_fields]
        self.item_widths = [field.width for field in self.item_fields]
        self.widths = self.query_widths + self.history.widths + self.item_widths

        self.table = GaussianTable(
            sizes + self.history.sizes, options.factors, self.traits_by_row(traits), prior_deviation
        )
        self.renumber = Renumbering(len(self.table.mean))
        click_rate = 0.5 if corpus.schema.feedback == "positive" else corpus.log.clicked.mean()
        self.bias = nn.Parameter(torch.tensor(float(click_rate)).logit(1e-4))
        self.loss = OrdinalLoss(corpus.log.rating, corpus.schema.click_threshold)
        shape = [len(self.widths) * options.factors, *options.layers, 1] if options.kind == "deepfm" else []
        self.layers = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(shape))

    def traits_by_row(self, traits: Covariates) -> dict[int, Floats]:
        """By the first row that they describe. A field's unknown row has none."""
        numeric = [field for field in self.query_fields + self.item_fields if field.knots]
        return {
            self.query_fields[0].first_row + 1: traits.users,
            self.item_fields[0].first_row + 1: traits.items,
            **dict.fromkeys(self.history.item_rows, traits.items),
            **{field.first_row + 1: knot_traits(len(field.knots)) for field in numeric},
        }

    def slots(self, examples: Examples) -> Slots:
        query = examples.query.leading(sum(self.query_widths))
        item = examples.item.leading(sum(self.item_widths))
        return Slots.joined([query, self.history(examples.window), item], len(query.rows))

    def terms(self, examples: Examples) -> FieldTerms:
        """From the table's means."""
        slots = self.slots(examples)
        distinct, renumbered = self.renumber(slots.rows)
        matrix = bags(slots._replace(rows=renumbered), self.widths, len(distinct))
        return field_terms(matrix, self.table.mean[torch.from_numpy(distinct)], len(self.widths))

    def _after_first_layer(self, hidden: Tensor) -> Tensor:
        for layer in self.layers[1:]:
            hidden = layer(hidden.relu())
        return hidden[..., 0]

    def forward(self, terms: FieldTerms) -> Tensor:
        raw = self.bias + factorization_machine(terms)
        return raw + self._after_first_layer(self.layers[0](terms.vectors.flatten(1))) if self.layers else raw

    @torch.no_grad()
    def predict(self, examples: Examples) -> Floats:
        starts = range(0, len(examples.item.rows), PREDICTION_BATCH)
        parts = [self.forward(self.terms(examples.take(slice(at, at + PREDICTION_BATCH)))) for at in starts]
        return torch.cat(parts).cpu().numpy()

    @torch.no_grad()
    def predict_all_pairs(self, query: Slots, window: Window, items: Slots) -> Floats:
        """[queries, items], doing each side's work once, as the exported graphs do."""
        asked = self.terms(Examples(query, window, items.take(np.zeros(len(query.rows), int))))
        first = np.zeros(len(items.rows), int)
        offered = self.terms(Examples(query.take(first), window.take(first), items))
        cut = len(self.query_names)
        left = FieldTerms(*(term[:, :cut] for term in asked))
        right = FieldTerms(*(term[:, cut:] for term in offered))
        raw = left.vectors.sum(1) @ right.vectors.sum(1).T + self.bias
        raw += factorization_machine(left)[:, None] + factorization_machine(right)
        if self.layers:
            for_query, for_item = self.first_layer_halves()
            item_hidden = right.vectors.flatten(1) @ for_item + self.layers[0].get_parameter("bias")
            for scores, hidden in zip(raw, left.vectors.flatten(1) @ for_query, strict=True):
                scores += self._after_first_layer(item_hidden + hidden)
        return raw.cpu().numpy()

    def first_layer_halves(self) -> tuple[Tensor, Tensor]:
        """The weights for the query's fields and for the item's, both [inputs, units]."""
        weights: Tensor = self.layers[0].get_parameter("weight").T
        cut = len(weights) * len(self.query_names) // len(self.widths)
        return weights[:cut], weights[cut:]
