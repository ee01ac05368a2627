"""The loop that both learners run: fit with early stopping, then go on with the held-out rows too."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from msgspec import Struct
from torch import nn

from reelrank.errors import ConfigError
from reelrank_training.arrays import Ints
from reelrank_training.fitting.team import Team

MAX_ROUND_EXAMPLES = 1_000_000
MIN_ROUNDS = 8
PATIENCE = 6
REFIT_SHARE = 0.35
REFIT_RATE_SHARE = 0.7

# Called with a stage's name, the rounds done and the rounds planned.
OnRound = Callable[[str, int, int], None]


class CurvePoint(Struct, frozen=True):
    epoch: float
    train_loss: float
    validation_loss: float


class Learner(Protocol):
    @property
    def model(self) -> nn.Module: ...

    def step(self, batch: Ints, rate: float) -> float:
        """Learn from one batch; return its mean loss."""

    def end_round(self) -> None: ...

    def validation_loss(self) -> float: ...


@dataclass(frozen=True)
class Schedule:
    """A round is an epoch, or a part of one on a large log. The rate falls linearly to 0."""

    name: str
    epochs: float
    batch_size: int
    rate: float
    rng: np.random.Generator
    team: Team
    on_round: OnRound

    def fit(self, learner: Learner, examples: Ints) -> list[CurvePoint]:
        """Leave the model as it was at its best round."""
        curve: list[CurvePoint] = []
        best, best_state = 0, None
        rounds = self._rounds(examples, self.epochs)
        for loss in self._run(learner, rounds, self.rate, self.name):
            epoch = sum(map(len, rounds[: len(curve) + 1])) / len(examples)
            curve.append(CurvePoint(epoch, loss, self.team.agree(learner.validation_loss())))
            if not math.isfinite(curve[-1].validation_loss):
                raise ConfigError(
                    f"the {self.name} diverged; lower learning_rate in the config's [model] table"
                )
            if best_state is None or curve[-1].validation_loss <= curve[best].validation_loss:
                best, best_state = len(curve) - 1, copy.deepcopy(learner.model.state_dict())
            elif len(curve) - best > max(PATIENCE, len(rounds) // 3):
                break
        learner.model.load_state_dict(best_state or learner.model.state_dict())
        self.on_round(self.name, len(curve), len(curve))
        return curve

    def refit(self, learner: Learner, old: Ints, new: Ints, curve: list[CurvePoint]) -> None:
        """Go on for a share of the epochs that validation chose; every new example is met at least once."""
        epochs = REFIT_SHARE * min(curve, key=lambda point: point.validation_loss).epoch
        if epochs < 1:
            old = self.rng.choice(old, math.ceil(epochs * len(old)), replace=False)
        rounds = self._rounds(np.concatenate([old, new]), max(1, round(epochs)))
        for _ in self._run(learner, rounds, self.rate * REFIT_RATE_SHARE, f"{self.name}, all rows"):
            pass

    def _rounds(self, examples: Ints, epochs: float) -> list[Ints]:
        parts = max(
            math.ceil(len(examples) / MAX_ROUND_EXAMPLES), min(math.ceil(MIN_ROUNDS / epochs), len(examples))
        )
        rounds = [
            part
            for _ in range(math.ceil(epochs))
            for part in np.array_split(self.rng.permutation(examples.astype(np.int32)), parts)
        ]
        return rounds[: math.ceil(epochs * parts)]

    def _run(self, learner: Learner, rounds: list[Ints], rate: float, stage: str) -> Iterator[float]:
        for number, examples in enumerate(rounds):
            self.on_round(stage, number, len(rounds))
            batches = np.array_split(examples, math.ceil(len(examples) / self.batch_size))
            losses = [
                learner.step(batch, rate * (1 - (number + index / len(batches)) / len(rounds)))
                for index, batch in enumerate(batches)
            ]
            learner.end_round()
            yield float(np.mean(losses))
        self.on_round(stage, len(rounds), len(rounds))
