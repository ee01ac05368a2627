"""Variational training of the click model."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.examples import Examples, drop_entries, drop_values, examples, stale_examples
from reelrank_training.encoding.log import LEAST_UNPROMPTED
from reelrank_training.encoding.split import Split
from reelrank_training.models.bags import bags, sparse_product, squared, tensors
from reelrank_training.models.deepfm import DeepFM, FMSums
from reelrank_training.models.embeddings import Covariates
from reelrank_training.models.ensemble import ModelOptions
from reelrank_training.train.calibrate import calibrate, calibrated
from reelrank_training.train.optimizer import Optimizer
from reelrank_training.train.plan import dense_decay, prior_deviation
from reelrank_training.train.process_group import ProcessGroup

# The Fisher information is averaged over about this many epochs.
INFORMATION_EPOCHS = 2.0
UNKNOWN_SHARE = 0.02
UNKNOWN_TIME_SHARE = 0.5
ANONYMOUS_SHARE = 0.01
STALE_SHARE = 0.5
MOST_MISSED = 0.25
CAP_QUANTILE, LEAST_CAP = 0.99, 500
# Impressions can outnumber the labels many times, so a sample as large as the labels is used, or this many.
LEAST_SHOWN_ROWS = 20_000


class Labelled(NamedTuple):
    """Log rows, each with an item and a label."""

    rows: Ints
    items: Ints
    ratings: Floats
    clicked: Flags

    def take(self, indices: Ints | slice) -> "Labelled":
        return Labelled(self.rows[indices], self.items[indices], self.ratings[indices], self.clicked[indices])


def labelled(corpus: Corpus, rows: Ints, rng: np.random.Generator) -> Labelled:
    """The rows as logged. In a log of positives, each click also gets a random item as a non-click."""
    log = corpus.log
    if corpus.schema.feedback != "positive":
        return Labelled(rows, log.item[rows], log.rating[rows], log.clicked[rows])
    clicks = rows[log.labelled[rows]]
    return Labelled(
        np.append(rows, clicks),
        np.append(log.item[rows], rng.integers(corpus.trained_items, size=len(clicks))),
        np.full(len(rows) + len(clicks), np.nan),
        np.append(log.clicked[rows], np.zeros(len(clicks), bool)),
    )


def capped_weights(users: Ints, used: Flags, least_cap: float) -> Floats:
    """A weight for each used row, so that no user outweighs the one at the 99th percentile."""
    counts = np.bincount(users, used)
    cap = np.quantile(counts[counts > 0], CAP_QUANTILE, method="lower") if used.any() else 0
    return np.asarray(np.minimum(1, max(cap, least_cap) / np.maximum(counts, 1))[users] * used, np.float32)


def unknown_shares(ids: Ints) -> Floats:
    """How often to hide each id. Unseen ids resemble rare ones, so rare ones teach the unknown row most."""
    return 0.5 / (1 + np.bincount(ids))


class FeatureDropout:
    """Makes logged rows look like requests: some values unknown, some histories out of date."""

    def __init__(self, corpus: Corpus, rng: np.random.Generator) -> None:
        self.corpus, self.rng = corpus, rng
        self.user_shares = UNKNOWN_SHARE + unknown_shares(corpus.log.user)
        self.item_shares = UNKNOWN_SHARE + unknown_shares(corpus.log.item)
        fields = corpus.layout.query
        self.query_shares = np.array(
            [UNKNOWN_TIME_SHARE if f.kind == "time" else UNKNOWN_SHARE for f in fields]
        )
        self.describes_user = np.array([field.side == "user" for field in fields])

    def __call__(self, batch: Labelled) -> Examples:
        corpus, rng, count = self.corpus, self.rng, len(batch.rows)
        users, ends = corpus.log.user[batch.rows], corpus.histories.fresh_end[batch.rows]
        known = ends - corpus.histories.bounds[users]
        anonymous = rng.random(count) < ANONYMOUS_SHARE
        missed = np.where(rng.random(count) < STALE_SHARE, rng.random(count) * MOST_MISSED, 0)
        missed[anonymous] = 1
        noisy = examples(corpus, batch.rows, batch.items, ends - np.ceil(missed * known).astype(np.int32))

        dropped = rng.random((count, len(self.query_shares))) < self.query_shares
        dropped[:, 0] = rng.random(count) < self.user_shares[users]
        drop_values(noisy.query, corpus.layout.query, dropped | np.outer(anonymous, self.describes_user))
        dropped = rng.random((count, len(corpus.layout.item))) < UNKNOWN_SHARE
        dropped[:, 0] = rng.random(count) < self.item_shares[batch.items]
        drop_values(noisy.item, corpus.layout.item, dropped)
        drop_entries(noisy.window, rng, UNKNOWN_SHARE / 2)
        return noisy


class ClickLearner:
    def __init__(
        self,
        corpus: Corpus,
        split: Split,
        options: ModelOptions,
        rng: np.random.Generator,
        group: ProcessGroup,
    ) -> None:
        self.corpus, self.split, self.rng, self.group = corpus, split, rng, group
        log = corpus.log
        sampled = rng.random(len(log)) * log.shown.sum() < max(log.labelled.sum(), LEAST_SHOWN_ROWS)
        # Per row, for the label and for the response.
        self._weights = [
            capped_weights(log.people(), used, LEAST_CAP) for used in (log.labelled, log.shown & sampled)
        ]
        self._epoch_rows = len(self.examples(split.train))
        covariates = Covariates.of(corpus, split.train)
        self._basis = covariates.basis
        self.model = DeepFM(corpus, options, covariates, prior_deviation(self._epoch_rows, options)).to(
            group.device
        )
        rows = split.of_known_users(corpus)
        # Against a random item, a click on a list is easy to tell, and would make the model look too sure.
        if (
            corpus.schema.feedback == "positive"
            and log.labelled[log.unprompted(rows)].sum() >= LEAST_UNPROMPTED
        ):
            rows = log.unprompted(rows)
        chances = capped_weights(
            log.people(rows), log.labelled[rows], max(LEAST_CAP * len(rows) / len(log), 1)
        )
        judged = rows[rng.random(len(rows)) < chances]
        # With no label held out, one that is trained on leaves the calibration as it is.
        self.held_out = labelled(corpus, judged if len(judged) else np.flatnonzero(log.labelled)[-1:], rng)
        table = self.model.table.own
        self._optimizer = Optimizer(
            options.optimizer, table, self.model.parameters(), dense_decay(self._epoch_rows)
        )
        self._dropout = FeatureDropout(corpus, rng)
        self._noise = torch.Generator(group.device).manual_seed(int(rng.integers(2**31)) + group.rank)
        # Time is counted in epochs. A row that no batch has touched was last touched at 0.
        self._clock = self._round_began = 0.0
        self._touched_at = table.new_zeros(len(table), dtype=torch.float64)
        self._information = torch.zeros_like(table)
        rows, items = self.held_out.rows, self.held_out.items
        self.fresh_examples = examples(corpus, rows, items, corpus.histories.fresh_end[rows])
        self.stale_examples = stale_examples(corpus, rows, items, split.history_ends)

    def examples(self, rows: Ints) -> Ints:
        """Those of the given log rows that teach the click model anything."""
        return rows[self._weights[0][rows] + self._weights[1][rows] > 0]

    def _losses(self, sums: FMSums, inputs: Examples, labels: Labelled) -> Tensor:
        model, rows = self.model, labels.rows
        # A sampled non-click has a row, but was not shown.
        is_logged = labels.items == self.corpus.log.item[rows]
        weights = tensors([self._weights[0][rows], self._weights[1][rows] * is_logged], self.group.device)
        raw, offsets = model(sums, inputs), model.positions(rows) if model.positions else 0.0
        if model.responses is None:
            losses: Tensor = weights[0] * model.loss(raw + offsets, labels.ratings, labels.clicked)
            return losses
        losses = weights[0] * model.loss(raw, labels.ratings, labels.clicked)
        return torch.addcmul(losses, weights[1], model.responses(raw, sums.pooled, offsets, rows))

    def widen(self, split: Split) -> None:
        """Go on with more training rows."""
        self.split, self._epoch_rows = split, len(self.examples(split.train))
        self.model.table.covariates = self.model.covariates_by_row(
            Covariates.of(self.corpus, split.train, self._basis)
        )

    def step(self, batch: Ints, rate: float) -> float:
        model, table = self.model, self.model.table
        labels = labelled(self.corpus, batch, self.rng)
        inputs = self._dropout(labels)
        slots = model.slots(inputs)
        distinct, renumbered = model.renumber(slots.rows)
        rows = torch.from_numpy(distinct).to(self.group.device)
        part = self.group.part(len(labels.rows))
        matrix = bags(slots._replace(rows=renumbered).take(part), model.widths, len(rows))
        squares = squared(matrix)

        # A sum of Gaussians is Gaussian, so noise is drawn per field and not per row (Kingma et al., 2015).
        means = table.means(rows).requires_grad_()
        sums = FMSums.of(matrix, means, len(model.widths))
        noise = (
            sparse_product(squares, table.variance(rows)).sqrt_().view(-1, len(model.widths), means.shape[1])
        )
        noise *= torch.randn(noise.shape, generator=self._noise, device=noise.device)
        noise.requires_grad_()
        losses = self._losses(sums.shifted(noise), inputs.take(part), labels.take(part))
        gradient = self._optimizer.gradients(losses.sum() / len(batch), means, self.group)
        table.pass_to_loadings(rows, gradient)

        assert noise.grad is not None
        information = sparse_product(squares.T, (noise.grad.flatten(0, 1) * len(batch)).square_())
        self._information.index_copy_(0, rows, information.add_(self._information.index_select(0, rows)))
        # A row owes its prior for all the time since it was last touched.
        self._clock += len(self.examples(batch)) / self._epoch_rows
        owed = (self._clock - self._touched_at[rows]).float()[:, None] / len(batch)
        self._touched_at[rows] = self._clock
        offsets, stiffness = table.prior_spring(rows)
        self._optimizer.step(rows, gradient.addcmul_(offsets, stiffness.mul_(owed)), rate, stiffness)
        # A member's part of a tiny batch may be empty.
        return float(losses.detach().sum()) / max(len(losses), 1)

    def end_round(self) -> None:
        table, elapsed = self.model.table, self._clock - self._round_began
        if not elapsed:
            return
        self.group.all_reduce([self._information])
        memory = min(self._clock, max(elapsed, INFORMATION_EPOCHS))
        table.information.lerp_(self._information / elapsed, min(1.0, elapsed / memory))
        self._information.zero_()
        self._round_began = self._clock
        touched = self._touched_at > 0
        table.estimate_priors(touched.nonzero()[:, 0])
        table.own[~touched] = table.prior_mean[table.field[~touched]]
        table.mean[:] = table.means(torch.arange(len(touched), device=touched.device))
        # A value that only held-out rows have must be scored as serving would score it: as unknown.
        layout = self.corpus.layout
        for field in layout.query + layout.item:
            span = slice(field.first_row, field.first_row + field.size)
            table.mean[span][~touched[span]] = table.mean[field.first_row].clone()

    @torch.no_grad()
    def held_out_raw(self) -> Floats:
        """[2, rows]: with fresh history, and with stale. A label's position counts, as in training."""
        model = self.model
        raw = np.stack([model.predict(self.fresh_examples), model.predict(self.stale_examples)])
        if model.positions and not model.responses:
            raw += model.positions(self.held_out.rows).cpu().numpy()
        return raw

    @torch.no_grad()
    def validation_losses(self) -> Floats:
        """Per row. After calibration, since a model that is only too sure of itself is none the worse."""
        raw, held_out = self.held_out_raw(), self.held_out
        logits = torch.from_numpy(calibrated(calibrate(raw, held_out.clicked, None), raw))
        losses: Floats = (
            self.model.loss(logits.to(self.group.device), held_out.ratings, held_out.clicked)
            .mean(0)
            .cpu()
            .numpy()
        )
        return losses
