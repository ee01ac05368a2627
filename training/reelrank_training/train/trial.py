"""A ranking task made of the validation rows: each signal's score for each user and item."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import astuple
from scipy.special import log_expit

from reelrank.bundle.manifest import Blend, Calibration
from reelrank_training.arrays import Flags, Floats, Ints
from reelrank_training.encoding.corpus import Corpus
from reelrank_training.encoding.examples import stale_examples
from reelrank_training.encoding.split import Split
from reelrank_training.evaluate.metrics import TOP, RankOutcomes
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

        query, window, _ = stale_examples(corpus, np.array(rows), log.item[rows], split.history_ends)
        items = corpus.item_slots.take(slice(size))
        signals = np.zeros((len(rows), size, 4), np.float32)
        signals[..., 0] = log_expit(
            calibrated(calibration, models.click.predict_all_pairs(query, window, items))
        )
        wishes, offers = models.taste.vectors(query, window, items)
        signals[..., 1] = (wishes @ offers.T).cpu().numpy()
        votes = models.neighbours.votes(window, models.taste.pull(window))[:, :size]
        signals[:, : votes.shape[1], 2] = votes
        signals[..., 3] = np.log1p(corpus.likes(split.train)[:size])
        return cls(log.user[rows], signals, np.array(seen), liked, len(corpus.items))

    def scores(self, blend: Blend) -> Floats:
        return np.where(self.seen, -np.inf, self.signals @ np.array(astuple(blend), np.float32))

    def outcomes(self, blend: Blend) -> RankOutcomes:
        scores = self.scores(blend)
        tops = np.argsort(-scores, axis=1, kind="stable")[:, :TOP]
        shown = [top[~seen[top]].tolist() for top, seen in zip(tops, self.seen, strict=True)]
        return RankOutcomes.of(shown, self.liked, self.catalogue_size)
