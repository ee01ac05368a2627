"""The score: a weighted sum of the signals' terms, and the search for the best items under it."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reelrank.bundle.manifest import Manifest
from reelrank.engine.catalogue import Catalogue
from reelrank.engine.graphs import Floats, Model, Positions
from reelrank.engine.query import Queries
from reelrank.engine.signals import SIGNALS, click
from reelrank.engine.signals.base import Signal
from reelrank.engine.signals.forms import Dot, Dots, Scores, Votes, along
from reelrank.errors import BundleError


class Mix(NamedTuple):
    """A weight for each of the version's terms, and the signals that have one other than 0."""

    weights: Floats
    signals: frozenset[Signal]


class Signals:
    """Those that a version's blend names, with its weights. The click model's term comes first."""

    def __init__(self, directory: Path, manifest: Manifest, model: Model, catalogue: Catalogue) -> None:
        blend = manifest.blend
        named = {name for one in (*blend.by_history.values(), *blend.by_purpose.values()) for name in one}
        self.click = click.Click(manifest, model, catalogue)
        self.terms = dict(click.TERMS)
        # Each signal's columns among the terms.
        self.spans: dict[Signal, slice] = {}
        for kind in SIGNALS:
            if named.intersection(kind.terms):
                span = slice(len(self.terms), len(self.terms) + len(kind.terms))
                self.spans[kind(directory, manifest, catalogue)] = span
                self.terms |= kind.terms
        if unknown := named - set(self.terms):
            raise BundleError(f"bundle {manifest.version} has the signal {min(unknown)}. Upgrade reelrank.")
        self._least_entries = sorted(blend.by_history)
        self._by_history = [self.mix(blend.by_history[least]) for least in self._least_entries]
        self.by_purpose = {purpose: self.mix(weights) for purpose, weights in blend.by_purpose.items()}

    def mix(self, weights: Mapping[str, float]) -> Mix:
        line = np.array([weights.get(name, 0) for name in self.terms], np.float32)
        return Mix(line, frozenset(signal for signal, span in self.spans.items() if line[span].any()))

    def for_history(self, entries: int) -> Mix:
        return self._by_history[bisect_right(self._least_entries, entries) - 1]

    def values(self, queries: Queries, row: int, positions: Positions) -> Floats:
        """[items, terms] for one query: each term is the score under a weight of 1 for it alone."""
        lines = [click.log_sigmoid(self.click.logits(queries, np.array([row]), positions[None]))]
        for signal in self.spans:
            count = len(signal.terms)
            scores = signal.scores(queries.repeated(row, count), np.eye(count, dtype=np.float32))
            tiled = np.tile(positions, (count, 1))
            lines.append(scores.at(np.arange(count), tiled) if scores else np.zeros(tiled.shape, np.float32))
        return np.vstack(lines).T

    def indexed(self, queries: Queries, weights: Floats) -> list[Dot]:
        spans = (pair for pair in self.spans.items() if pair[0].indexed)
        found = (signal.scores(queries, weights[:, span]) for signal, span in spans)
        return [dot for dot in found if isinstance(dot, Dot)]

    def index_probes(self, queries: Queries, weights: Floats) -> Floats:
        own = (dot.probes for dot in self.indexed(queries, weights))
        return np.hstack([self.click.index_probes(queries, weights[:, :1]), *own])


class Scored(NamedTuple):
    """Per query, some of its list's items, best first: their indices in it, scores and click logits."""

    indices: Positions
    scores: Floats
    logits: Floats


class Scorer:
    """Does each query's share of the work once. `rows` are queries' places among those given here."""

    def __init__(self, signals: Signals, queries: Queries, mixes: Sequence[Mix]) -> None:
        self._click, self.queries = signals.click, queries
        self.weights = np.array([mix.weights for mix in mixes])
        used = frozenset[Signal]().union(*(mix.signals for mix in mixes))
        spans = (pair for pair in signals.spans.items() if pair[0] in used)
        parts = [signal.scores(queries, self.weights[:, span]) for signal, span in spans]
        dots = [part for part in parts if isinstance(part, Dot)]
        votes = [part for part in parts if isinstance(part, Votes)]
        self._parts: list[Scores] = [part for part in parts if part and not isinstance(part, (Dot, Votes))]
        self._parts += [Dots(dots)] if dots else []
        self._parts += [Votes.joined(votes)] if votes else []

    def nominees(self, row: int) -> list[Positions]:
        return [part.nominees(row) for part in self._parts]

    def _bound(self, rows: Positions, positions: Positions) -> Floats:
        """The score without the click model's term, which can only lower it."""
        scores = np.zeros(positions.shape, np.float32)
        for part in self._parts:
            scores += part.at(rows, positions)
        return self._click.checked(scores)

    def _with_click(self, rows: Positions, positions: Positions, bound: Floats) -> tuple[Floats, Floats]:
        logits = self._click.logits(self.queries, rows, positions)
        return bound + self.weights[rows, :1] * click.log_sigmoid(logits), logits

    def scores(self, rows: Positions, positions: Positions) -> Floats:
        return self._with_click(rows, positions, self._bound(rows, positions))[0]

    def best(
        self,
        rows: Positions,
        lists: Sequence[Positions],
        depth: int,
        by_click: bool,
        prune: bool,
        lifts: Sequence[Floats | None] = (),
    ) -> Scored:
        """The best `depth` of each list. Ties keep their order, so pages agree. A short list is padded.

        `lifts` are added to the scores of their list's items, and count in an order by click too.
        """
        lengths = [len(positions) for positions in lists]
        positions = np.zeros((len(lists), max(lengths)), np.int64)
        for line, own in zip(positions, lists, strict=True):
            line[: len(own)] = own
        bound = self._bound(rows, positions)
        lifted = None
        for at, lift in enumerate(lifts):
            if lift is not None:
                lifted = np.zeros_like(bound) if lifted is None else lifted
                lifted[at, : len(lift)] = lift
        if lifted is not None:
            bound += lifted
        if min(lengths) < max(lengths):
            bound[np.arange(max(lengths)) >= np.array(lengths)[:, None]] = -np.inf
        tried = max(lengths)
        if prune:
            # Usually enough to spare a second try. The longer the list, the closer its best lie together.
            tried = 2 * depth + math.isqrt(min(tried, 2500)) // 2
        if by_click:
            return self._best_by_click(rows, positions, bound, lifted, depth)
        found = self._best_among(rows, positions, bound, tried, depth)
        if tried < max(lengths):
            could_win = np.count_nonzero(bound >= found.scores[:, -1:], axis=1)
            if len(unsure := (could_win > tried).nonzero()[0]):
                again = self._best_among(
                    rows[unsure], positions[unsure], bound[unsure], int(could_win.max()), depth
                )
                found.indices[unsure], found.scores[unsure], found.logits[unsure] = again
        return found

    def _best_by_click(
        self, rows: Positions, positions: Positions, bound: Floats, lifted: Floats | None, depth: int
    ) -> Scored:
        scores, logits = self._with_click(rows, positions, bound)
        order = logits if lifted is None else np.log(click.probabilities(logits)) + lifted
        top = np.where(np.isinf(bound), np.inf, -order).argsort(kind="stable")[:, :depth]
        return Scored(top, along(scores, top), along(logits, top))

    def _best_among(
        self, rows: Positions, positions: Positions, bound: Floats, tried: int, depth: int
    ) -> Scored:
        """The best `depth` of the `tried` items with the highest bounds."""
        leading = None
        if tried < bound.shape[1]:
            leading = np.sort(bound.argpartition(-tried)[:, -tried:])
            positions, bound = along(positions, leading), along(bound, leading)
        scores, logits = self._with_click(rows, positions, bound)
        top = (-scores).argsort(kind="stable")[:, :depth]
        return Scored(top if leading is None else along(leading, top), along(scores, top), along(logits, top))
