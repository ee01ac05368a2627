"""The loop that both learners run."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from msgspec import Struct

from reelrank.errors import ConfigError
from reelrank_training.arrays import Floats, Ints
from reelrank_training.train.process_group import ProcessGroup

MAX_ROUND_EXAMPLES = 1_000_000
MIN_ROUNDS = 6
# Validating costs as much as training on twice as many rows.
POINTS_PER_CYCLE = 4

# Called with a stage's name, the rounds done and the rounds planned.
OnRound = Callable[[str, int, int], None]


class CurvePoint(Struct, frozen=True):
    epoch: float
    train_loss: float
    validation_loss: float


class Learner(Protocol):
    def step(self, batch: Ints, rate: float) -> float:
        """Learn from one batch; return its mean loss."""

    def end_round(self) -> None: ...

    def validation_losses(self) -> Floats: ...


@dataclass(frozen=True)
class Schedule:
    """Over a cycle, the rate falls linearly to 0. A round is an epoch, or a part of one on a large log."""

    name: str
    batch_size: int
    rate: float
    rng: np.random.Generator
    group: ProcessGroup
    on_round: OnRound
    curve: list[CurvePoint] = field(default_factory=list)

    def cycle(self, learner: Learner, examples: Ints, epochs: float, label: str = "") -> Floats:
        """Train, extend the curve, and return the validation losses at the end."""
        rounds = self._rounds(examples, epochs)
        epoch = self.curve[-1].epoch if self.curve else 0.0
        stride = max(1, len(rounds) // POINTS_PER_CYCLE)
        for done, loss in enumerate(self._run(learner, rounds, self.name + label), 1):
            epoch += len(rounds[done - 1]) / len(examples)
            if (len(rounds) - done) % stride == 0:
                held_out = learner.validation_losses()
                self.curve.append(CurvePoint(epoch, loss, float(held_out.mean())))
        return held_out

    def last_cycle(self, learner: Learner, old: Ints, new: Ints, epochs: float) -> None:
        """Go on with the held-out examples too. However short the cycle, it meets each of those."""
        if epochs < 1:
            old = self.rng.choice(old, math.ceil(epochs * len(old)), replace=False)
        rounds = self._rounds(np.concatenate([old, new]), max(1, epochs))
        for _ in self._run(learner, rounds, f"{self.name}, all rows"):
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
        return rounds[: max(1, round(epochs * parts))]

    def _run(self, learner: Learner, rounds: list[Ints], stage: str) -> Iterator[float]:
        for number, examples in enumerate(rounds):
            self.on_round(stage, number, len(rounds))
            batches = np.array_split(examples, math.ceil(len(examples) / self.batch_size))
            losses = [
                learner.step(batch, self.rate * (1 - (number + index / len(batches)) / len(rounds)))
                for index, batch in enumerate(batches)
            ]
            if not math.isfinite(self.group.broadcast(float(np.mean(losses)))):
                raise ConfigError(
                    f"the {self.name} diverged; lower learning_rate in the config's [model] table"
                )
            learner.end_round()
            yield float(np.mean(losses))
        self.on_round(stage, len(rounds), len(rounds))
