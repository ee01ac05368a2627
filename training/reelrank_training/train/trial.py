"""A ranking task made of the validation rows: each signal's score for each user and item."""

from dataclasses import dataclass

import numpy as np
import torch
from msgspec.structs import astuple
from scipy.special import log_expit

from reelrank.bundle.manifest import Blend, Calibration
from reelrank.features.history import FIRST_ITEM
from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.examples import stale_examples
from reelrank_training.encoding.split import Split
from reelrank_training.evaluate.metrics import TOP, RankOutcomes
from reelrank_training.export import query_feed
from reelrank_training.models.bags import tensors
from reelrank_training.models.ensemble import Models
from reelrank_training.train.calibrate import calibrated

MAX_USERS = 1000
MAX_ITEMS = 4096


@dataclass(frozen=True)
class Trial:
    """Over the most popular items. `signals` is [users, items, signal], in the order of `Blend`."""

    users: Ints
    signals: Floats
    seen: Flags
    liked: list[set[int]]
    catalogue_size: int

    @classmethod
    def of(
        cls, corpus: Corpus, split: Split, models: Models, calibration: Calibration, rng: np.random.Generator
    ) -> "Trial":
        log, histories = corpus.log, corpus.histories
        size = min(len(corpus.items), MAX_ITEMS)
        clicks = split.validation[log.clicked[split.validation]]
        users, firsts, counts = np.unique(log.user[clicks], return_index=True, return_counts=True)
        rows, seen, liked = [], [], []
        for at in rng.permutation(len(users)):
            past = histories.items[histories.bounds[users[at]] : split.history_ends[users[at]]]
            if new := set(log.item[clicks[firsts[at] : firsts[at] + counts[at]]].tolist()) - set(
                past.tolist()
            ):
                rows.append(clicks[firsts[at]])
                seen.append(np.bincount(past, minlength=size)[:size] > 0)
                liked.append(new)
            if len(rows) == MAX_USERS:
                break
        if not rows:
            return cls(users[:0], np.empty((0, size, 4)), np.empty((0, size), bool), [], len(corpus.items))

        asked = stale_examples(corpus, np.array(rows), log.item[rows], split.history_ends)
        click, (query_tables, item_tables) = models.click, models.tables()
        device, fm_width = click.bias.device, click.factors + 2
        signals = np.zeros((len(rows), size, 4), np.float32)
        with torch.no_grad():
            feed = tensors(query_feed(asked).values(), device)
            vector, hidden, _, weights = models.query(*query_tables, *feed)
            *items, _ = models.item(*item_tables, *tensors(corpus.item_slots.take(slice(size)), device))
            signals[..., 1] = (vector[:, fm_width:] @ items[0][:, fm_width:].T).cpu().numpy()
            for line, *query in zip(signals, vector[:, None], hidden[:, None], strict=True):
                raw, _ = click.pair(query[0], query[1], items[0], items[1], torch.arange(size, device=device))
                line[:, 0] = log_expit(calibrated(calibration, raw.cpu().numpy()))
        positions, votes = (np.pad(array, ((FIRST_ITEM, 1), (0, 0))) for array in models.ease.arrays())
        for line, history, weight in zip(signals, asked.window.items, weights.cpu().numpy(), strict=True):
            known = np.minimum(history, len(votes) - 1)
            line[:, 2] = np.bincount(positions[known].ravel(), (votes[known] * weight[:, None]).ravel(), size)
        signals[..., 3] = np.log1p(corpus.likes(split.train)[:size])
        return cls(log.user[rows], signals, np.array(seen), liked, len(corpus.items))

    def scores(self, blend: Blend) -> Floats:
        return np.where(self.seen, -np.inf, self.signals @ np.array(astuple(blend), np.float32))

    def outcomes(self, blend: Blend) -> RankOutcomes:
        scores = self.scores(blend)
        tops = np.argsort(-scores, axis=1, kind="stable")[:, :TOP]
        shown = [top[~seen[top]].tolist() for top, seen in zip(tops, self.seen, strict=True)]
        return RankOutcomes.of(shown, self.liked, self.catalogue_size)
