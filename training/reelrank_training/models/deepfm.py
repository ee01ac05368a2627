"""DeepFM (Guo et al., 2017), and the factorization machine (Rendle, 2010) and SVD that it contains."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
import torch
from msgspec import Meta
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import embedding, linear, pad

from reelrank.features.encoder import Field
from reelrank_training.arrays import Floats
from reelrank_training.encoding.columns import Slots
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.examples import Examples
from reelrank_training.models.bags import Renumbering, bags, pool, squared, tensors
from reelrank_training.models.embeddings import Covariates, GaussianTable, knot_covariates
from reelrank_training.models.history_fields import HistoryEncoder, standard_fields
from reelrank_training.models.ordinal import OrdinalLoss
from reelrank_training.models.repeats import RepeatTerm, has_repeats
from reelrank_training.models.responses import PositionBias, ResponseHead
from reelrank_training.recipe import Count, ModelKind

PREDICTION_BATCH = 4096


@dataclass(frozen=True)
class DeepFMOptions:
    kind: ModelKind = "deepfm"
    factors: Count = 16
    layers: Annotated[tuple[Count, ...], Meta(min_length=1)] = (64, 32)


def half_dots(left: Tensor, right: Tensor) -> Tensor:
    """<v, v'> / 2, as a column, for rows that hold v and then w."""
    return (left * right) @ left.new_tensor([[0.5]] * (int(left.shape[-1]) - 1) + [[0.0]])


class FMSums(NamedTuple):
    """All that a factorization machine needs of a bag of slots, in time linear in their number.

    sum_{i<j} <v_i, v_j> x_i x_j = |sum x_i v_i|^2 / 2 - sum x_i^2 |v_i|^2 / 2.
    """

    # sum x_i v_i, then sum x_i w_i.
    pooled: Tensor
    self_pairs: Tensor

    @classmethod
    def of(cls, x: Tensor | csr_array, table: Tensor, fields: int) -> "FMSums":
        """`x` has a line per example and field, and weighs the rows of `table`."""
        sums = pool(x, table), pool(squared(x), half_dots(table, table))
        return cls(*(part if part.ndim == 3 else part.view(-1, fields, part.shape[1]) for part in sums))

    def terms(self) -> Tensor:
        """The pooled embedding, the linear term, and the sum over the bag's pairs."""
        return torch.cat([self.pooled, half_dots(self.pooled, self.pooled) - self.self_pairs], -1)

    def output(self) -> Tensor:
        """Of all the fields as one bag."""
        return FMSums(self.pooled.sum(1), self.self_pairs.sum(1)).terms()[:, -2:].sum(1)

    def shifted(self, noise: Tensor) -> "FMSums":
        """The pairs inside each field stay as they are."""
        pooled = self.pooled + noise
        return FMSums(pooled, self.self_pairs + half_dots(pooled + self.pooled, noise))


def _label(field: Field) -> str:
    return field.name if field.kind in ("id", "time") else f"{field.side}.{field.name}"


class DeepFM(nn.Module):
    """raw = bias + FM(fields) + MLP(the fields' vectors), with both parts reading one table.

    Where the log has repeats, the deep part has a term for them too.
    "fm" has no deep part, and "svd" reads only the two ids. Fields come in the order query, history, item.
    Training runs `forward`. Serving runs `query` and `item` once a side, and `pair` for each candidate.
    """

    def __init__(
        self, corpus: Corpus, options: DeepFMOptions, covariates: Covariates, prior_deviation: float
    ) -> None:
        super().__init__()
        layout, ids_only = corpus.layout, options.kind == "svd"
        self.factors = options.factors
        self.query_fields = layout.query[:1] if ids_only else layout.query
        self.item_fields = layout.item[:1] if ids_only else layout.item
        stored = sorted(layout.query + layout.item, key=lambda field: field.first_row)
        sizes = [field.size for field in stored]
        self.item_rows = slice(layout.item[0].first_row, sum(sizes))
        rated = corpus.schema.feedback == "rating" or len(corpus.schema.event_weights) > 1
        derived = [] if ids_only else standard_fields(layout.history_length, rated)
        self.history = HistoryEncoder(derived, corpus)
        self.query_names = (*map(_label, self.query_fields), *self.history.names)
        self.item_names = tuple(map(_label, self.item_fields))
        self.query_widths = [field.width for field in self.query_fields]
        self.item_widths = [field.width for field in self.item_fields]
        self.widths = self.query_widths + self.history.widths + self.item_widths

        self.table = GaussianTable(
            sizes + self.history.sizes, self.factors, self.covariates_by_row(covariates), prior_deviation
        )
        self.renumber = Renumbering(len(self.table.mean))
        log = corpus.log
        click_rate = 0.5 if corpus.schema.feedback == "positive" else log.clicked[log.labelled].mean()
        self.bias = nn.Parameter(torch.tensor(float(click_rate)).logit(1e-4))
        self.loss = OrdinalLoss(log.rating, corpus.schema.click_threshold)
        self.responses = ResponseHead(log, len(self.widths) * (self.factors + 1)) if log.shown.any() else None
        has_positions = log.place.any() and (self.responses or corpus.schema.feedback == "click")
        self.positions = PositionBias(log) if has_positions else None
        self.repeats = RepeatTerm(corpus) if options.kind == "deepfm" and has_repeats(corpus) else None
        shape = [len(self.widths) * self.factors, *options.layers, 1] if options.kind == "deepfm" else []
        self.layers = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(shape))

    def covariates_by_row(self, covariates: Covariates) -> dict[int, Floats]:
        """By the first row that they describe. A field's unknown row has none."""
        numeric = [field for field in self.query_fields + self.item_fields if field.knots]
        return {
            self.query_fields[0].first_row + 1: covariates.users,
            self.item_fields[0].first_row + 1: covariates.items,
            **{self.item_rows.stop + row: covariates.items for row in self.history.item_rows},
            **{field.first_row + 1: knot_covariates(len(field.knots)) for field in numeric},
        }

    def slots(self, examples: Examples) -> Slots:
        query = examples.query.leading(sum(self.query_widths))
        history = self.history(*tensors(examples.window, self.bias.device), self.item_rows.stop)
        item = examples.item.leading(sum(self.item_widths))
        return Slots.joined([query, Slots(*(part.cpu().numpy() for part in history)), item], len(query.rows))

    def sums(self, examples: Examples) -> FMSums:
        """From the table's means."""
        slots = self.slots(examples)
        distinct, renumbered = self.renumber(slots.rows)
        x = bags(slots._replace(rows=renumbered), self.widths, len(distinct))
        return FMSums.of(x, self.table.mean[torch.from_numpy(distinct)], len(self.widths))

    def _after_first_layer(self, hidden: Tensor) -> Tensor:
        for layer in self.layers[1:]:
            hidden = layer(hidden.relu())
        return hidden.view(-1)

    def forward(self, sums: FMSums, examples: Examples) -> Tensor:
        raw = self.bias + sums.output()
        if self.repeats:
            history, ratings, rows = tensors([*examples.window, examples.item.rows], raw.device)
            raw = raw + self.repeats(self.repeats.query(history, ratings), self.repeats.item(rows))
        if not self.layers:
            return raw
        return raw + self._after_first_layer(self.layers[0](sums.pooled[..., :-1].flatten(1)))

    @torch.no_grad()
    def predict(self, examples: Examples) -> Floats:
        starts = range(0, len(examples.item.rows), PREDICTION_BATCH)
        parts = (examples.take(slice(at, at + PREDICTION_BATCH)) for at in starts)
        return torch.cat([self.forward(self.sums(part), part) for part in parts]).cpu().numpy()

    def tables(self) -> tuple[Tensor, Tensor]:
        """The rows that `query` reads, and those that `item` reads."""
        mean, items = self.table.mean, self.item_rows
        return torch.cat([mean[: items.start], mean[items.stop :]]), mean[items]

    def query(
        self, table: Tensor, rows: Tensor, weights: Tensor, history: Tensor, ratings: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        if self.history.names:
            history_rows, history_weights = self.history(history, ratings, self.item_rows.start)
            rows, weights = torch.cat([rows, history_rows], 1), torch.cat([weights, history_weights], 1)
        vector, hidden, terms = self._share(embedding(rows, table), weights, is_query=True)
        if self.repeats:
            hidden = torch.cat([hidden, self.repeats.query(history, ratings)], 1)
        return vector, hidden, terms

    def item(self, table: Tensor, rows: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        embedded = embedding(rows - self.item_rows.start, table)
        vector, hidden, terms = self._share(embedded, weights, is_query=False)
        if self.repeats:
            hidden = torch.cat([hidden, self.repeats.item(rows)], 1)
        return vector, hidden, terms

    def _share(self, embedded: Tensor, weights: Tensor, is_query: bool) -> tuple[Tensor, Tensor, Tensor]:
        """A side's vector, its share of the first layer, and its fields' terms.

        A query's vector is [sum of v, own terms, 1], and an item's [sum of v, 1, own terms].
        """
        k, cut = self.factors, len(self.query_names)
        fields = slice(cut) if is_query else slice(cut, None)
        widths = self.widths[fields]
        # Slots that the model does not read belong to no field. One more bag holds the whole side.
        member = np.repeat(np.eye(len(widths)), widths, axis=1)
        member = np.pad(member, ((0, 0), (0, int(weights.shape[1]) - sum(widths))))
        x = weights.new_tensor(np.vstack([member, member.sum(0)])) * weights[:, None]
        terms = FMSums.of(x, embedded, len(widths) + 1).terms()

        own, unit = (k, k + 1) if is_query else (k + 1, k)
        columns = np.eye(k + 2)
        constants = terms.new_tensor(columns[unit] + columns[own] * self.bias.item() * is_query)
        vector = linear(terms[:, -1], terms.new_tensor(columns[:, [*range(k), own, own]]), constants)

        # Without an MLP the first layer is one unit that is always 0, and so is `deep`.
        weight, bias = terms.new_zeros(1, len(self.widths) * k), terms.new_zeros(1)
        if self.layers:
            weight, bias = self.layers[0].get_parameter("weight"), self.layers[0].get_parameter("bias")
        by_field = pad(weight.view(-1, len(self.widths), k)[:, fields], (0, 2, 0, 1))
        return vector, linear(terms.flatten(1), by_field.flatten(1), bias * float(is_query)), terms[:, :-1]

    def pair(
        self, vector: Tensor, hidden: Tensor, item_vectors: Tensor, item_hidden: Tensor, positions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`raw` and `deep`. Each query takes its run of `positions`; other models' columns are unread."""
        by_query = positions.view(vector.shape[0], -1)
        is_own = vector.new_tensor(np.arange(int(vector.shape[1])) < self.factors + 2)
        fm = embedding(by_query, item_vectors) @ (vector * is_own).unsqueeze(2)
        hidden, item_hidden = hidden[:, None], embedding(by_query, item_hidden)
        units = int(item_hidden.shape[2]) - bool(self.repeats)
        if self.repeats:
            repeats = self.repeats(hidden[..., units:], item_hidden[..., units:])
            hidden, item_hidden = hidden[..., :units], item_hidden[..., :units]
        deep = self._after_first_layer((item_hidden + hidden).view(-1, units))
        if self.repeats:
            deep = deep + repeats
        return fm.view(-1) + deep, deep
