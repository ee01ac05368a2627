"""Train the two-tower model to predict what a user chooses next, by a sampled softmax."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reelrank.features.history import FIRST_ITEM
from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.encoding.columns import Slots
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.examples import drop_entries, drop_values
from reelrank_training.encoding.split import Split
from reelrank_training.models.bags import Renumbering, tensors
from reelrank_training.models.ensemble import ModelOptions
from reelrank_training.models.two_tower import HORIZON, TwoTower
from reelrank_training.train.click_learner import unknown_shares
from reelrank_training.train.optimizer import Optimizer
from reelrank_training.train.plan import TWO_TOWER_RATES
from reelrank_training.train.process_group import ProcessGroup

TARGETS = 10
RANDOM_CANDIDATES = 512
MASKED_ENTRIES = 256
UNKNOWN_SHARE = 0.03
ENTRY_DROPOUT = 0.5
PROFILE_DROPOUT = 0.2
# The share that a row loses in a step that touches it, at the full rate.
TABLE_DECAY = 0.005
TOWER_DECAY = 1.0
VALIDATION_USERS = 1024


class SoftmaxBatch(NamedTuple):
    """Queries, candidates shared by all of them, and which candidates each query chose or cannot choose."""

    queries: Slots
    candidates: Slots
    log_inclusion: Floats
    targets: Ints
    target_weights: Floats
    seen: Flags


class TwoTowerLearner:
    """An example is a history entry: from the past before it, predict some of the entries from it on."""

    def __init__(
        self,
        corpus: Corpus,
        split: Split,
        options: ModelOptions,
        rng: np.random.Generator,
        group: ProcessGroup,
    ) -> None:
        self.corpus, self.split, self.rng, self.group = corpus, split, rng, group
        self.model = TwoTower(corpus, options).to(group.device)
        self._optimizer = Optimizer(options.optimizer, self.model.table, self.model.parameters(), TOWER_DECAY)
        self._table_decay = TABLE_DECAY / TWO_TOWER_RATES[options.optimizer]
        self._renumber = Renumbering(len(self.model.table))
        self._columns = np.full(corpus.trained_items + FIRST_ITEM, -1)
        self._unknown_shares = unknown_shares(corpus.log.item)
        histories = corpus.histories
        self._frequency = np.bincount(histories.items, minlength=corpus.trained_items) / len(histories.items)

        users = np.flatnonzero(split.history_ends < histories.bounds[1:])
        users = rng.permutation(users)[:VALIDATION_USERS]
        ends = split.history_ends[users]
        self._held_out = self._sample(users, ends, ends, histories.bounds[users + 1], noisy=False)

    def entries(self, rows: Ints) -> Ints:
        """The history entries among the given log rows."""
        before = self.corpus.histories.entries_before
        return before[rows][before[rows + 1] > before[rows]]

    def _sample(self, users: Ints, ends: Ints, firsts: Ints, limits: Ints, noisy: bool) -> SoftmaxBatch:
        corpus, histories, rng = self.corpus, self.corpus.histories, self.rng
        reach = np.minimum(limits - firsts, HORIZON)[:, None]
        # The nearer an entry, the likelier a target.
        entries = firsts[:, None] + (rng.random((len(users), TARGETS)) ** 2 * reach).astype(np.int32)
        targets = histories.items[entries]
        candidates = np.union1d(targets, rng.integers(corpus.trained_items, size=RANDOM_CANDIDATES))
        expected = targets.size * self._frequency[candidates] + RANDOM_CANDIDATES / corpus.trained_items

        # Seen items are left out of a ranking anyway, so the tower need not learn to push them down.
        self._columns[candidates + FIRST_ITEM] = np.arange(len(candidates))
        seen = np.zeros((len(users), len(candidates) + 1), bool)
        np.put_along_axis(seen, self._columns[histories.window(users, ends, MASKED_ENTRIES).items], True, 1)
        targets = self._columns[targets + FIRST_ITEM]
        np.put_along_axis(seen, targets, False, 1)
        self._columns[candidates + FIRST_ITEM] = -1

        user, item = corpus.user_slots.take(users), corpus.item_slots.take(candidates)
        window = histories.window(users, ends, corpus.layout.history_length)
        if noisy:
            fields = corpus.layout.query[: 1 + len(self.model.user_fields)]
            dropped = rng.random((len(users), len(fields))) < PROFILE_DROPOUT
            drop_values(user, fields, dropped | (rng.random((len(users), 1)) < PROFILE_DROPOUT))
            dropped = rng.random((len(candidates), len(corpus.layout.item))) < UNKNOWN_SHARE
            dropped[:, 0] = rng.random(len(candidates)) < self._unknown_shares[candidates]
            drop_values(item, corpus.layout.item, dropped)
            drop_entries(window, rng, UNKNOWN_SHARE)
        queries = self.model.query_slots(user, window)
        if noisy:
            queries.weights[:] *= (rng.random(queries.weights.shape, np.float32) > ENTRY_DROPOUT) / (
                1 - ENTRY_DROPOUT
            )
        weights = histories.gains[entries]
        if noisy:
            # Every user's ranking matters alike, so a long history must not drown the short ones.
            weights /= np.sqrt(histories.bounds[users + 1] - histories.bounds[users])[:, None]
        return SoftmaxBatch(
            queries,
            self.model.item_slots(item),
            np.log(-np.expm1(-expected)).astype(np.float32),
            targets,
            (weights / max(weights.sum(), 1e-9)).astype(np.float32),
            seen[:, :-1],
        )

    def _loss(self, sampled: SoftmaxBatch, table: Tensor, part: slice) -> Tensor:
        own = sampled.seen[part], sampled.targets[part], sampled.target_weights[part]
        seen, targets, weights, log_inclusion = tensors([*own, sampled.log_inclusion], table.device)
        queries, candidates = self.model.forward(sampled.queries.take(part), sampled.candidates, table)
        # A candidate that is seldom drawn stands for many that were not (Bengio and Senecal, 2008).
        scores = torch.addmm(torch.where(seen, -1e4, -log_inclusion), queries, candidates.T)
        return -(scores.log_softmax(1).gather(1, targets) * weights).sum()

    def step(self, batch: Ints, rate: float) -> float:
        histories = self.corpus.histories
        rows = histories.log_rows[batch]
        users = self.corpus.log.user[rows]
        sampled = self._sample(
            users, histories.fresh_end[rows], batch, self.split.history_ends[users], noisy=True
        )
        queries, candidates = sampled.queries, sampled.candidates
        distinct, renumbered = self._renumber(np.append(queries.rows, candidates.rows))
        query_rows, candidate_rows = np.split(renumbered, [queries.rows.size])
        sampled = sampled._replace(
            queries=queries._replace(rows=query_rows.reshape(queries.rows.shape)),
            candidates=candidates._replace(rows=candidate_rows.reshape(candidates.rows.shape)),
        )
        table_rows = torch.from_numpy(distinct).to(self.group.device)
        values = self.model.table.index_select(0, table_rows).requires_grad_()
        loss = self._loss(sampled, values, self.group.part(len(batch)))
        gradient = self._optimizer.gradients(loss, values, self.group)
        self.model.table[table_rows, :-1] *= 1 - rate * self._table_decay
        self._optimizer.step(table_rows, gradient, rate)
        return loss.item() * self.group.size

    def end_round(self) -> None:
        pass

    @torch.no_grad()
    def validation_losses(self) -> Floats:
        return self._loss(self._held_out, self.model.table, slice(None))[None].cpu().numpy()
