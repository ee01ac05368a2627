"""The ranker: a linear term plus an MLP over the features, trained by a softmax over each pool."""

import copy
import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from reelrank.bundle import files
from reelrank.engine.features import PRIORS
from reelrank.engine.features.repeats import REPEATS
from reelrank.engine.graphs import CPU, Graph
from reelrank.errors import BundleError
from reelrank_training.arrays import Floats, Ints
from reelrank_training.export import write_graph
from reelrank_training.train.click_learner import capped_weights
from reelrank_training.train.replay import POOL_ROWS, Choices

# With the two units that carry the linear term, these fill whole vector registers.
LAYERS = 30, 14
EPOCHS, BATCH, RATE, DECAY = 6, 64, 0.006, 0.5
# A small log takes more epochs, so that it has this many steps.
LEAST_STEPS = 120
# A softmax ignores what all of a pool's scores share. This pulls them towards the log of each item's chance.
NORMALISING = 0.01
# The priors count as much as this many requests.
PRIOR_REQUESTS = 100.0
# The share of the requests on which the MLP must beat the linear term, and by how many standard errors.
JUDGED_SHARE, CLEAR_GAIN = 0.12, 1.0
# No user's requests count for more than this share of all, or than those of the most active others.
MOST_USER_SHARE = 0.01


class Ranker(nn.Module):
    """It starts as the features' priors. A feature that never varied in the log keeps its prior."""

    def __init__(self, sample: Floats) -> None:
        """`sample` is some rows of features, by which all are standardised."""
        super().__init__()
        rows = torch.from_numpy(sample).float()
        deviation = rows.std(0, correction=0)
        self.mean = nn.Buffer(rows.mean(0))
        # A rare feature's few large values would be huge in units of its own deviation.
        reach = (rows - self.mean).abs().amax(0)
        self.scale = nn.Buffer((deviation > 1e-3) / torch.maximum(deviation, reach / 10).clamp(min=1e-3))
        self.priors = nn.Buffer(torch.tensor(list(PRIORS.values())))
        self.change = nn.Parameter(torch.zeros(len(PRIORS)))
        self.bias = nn.Parameter(torch.tensor(-math.log(POOL_ROWS)))
        self.first, self.second = nn.Linear(len(PRIORS), LAYERS[0]), nn.Linear(*LAYERS)
        self.last = nn.Parameter(torch.zeros(LAYERS[1]))
        self.is_deep = False

    def forward(self, features: Tensor) -> Tensor:
        # Folding the standardisation into the weights spares a pass over the features.
        weights, (first, second, last) = self._linear_term(), self._layers()
        scores = features @ weights[0] + weights[1]
        if self.is_deep:
            scores = scores + (linear(linear(features, *first).relu(), *second).relu() @ last)
        return scores

    def _linear_term(self) -> tuple[Tensor, Tensor]:
        weights = self.priors + self.change * self.scale
        return weights, self.bias - self.mean @ weights

    def _layers(self) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor], Tensor]:
        folded = self.first.weight * self.scale
        return (
            (folded, self.first.bias - folded @ self.mean),
            (self.second.weight, self.second.bias),
            self.last,
        )

    @torch.no_grad()
    def as_mlp(self, count: int) -> nn.Module:
        """The same function of the first `count` features, as three plain layers, which run twice as fast.

        The linear term passes through the hidden layers in two units, since x = relu(x) - relu(-x).
        """
        (weights, bias), (first, second, last) = self._linear_term(), self._layers()
        layers = [
            nn.Linear(count, LAYERS[0] + 2),
            nn.Linear(LAYERS[0] + 2, LAYERS[1] + 2),
            nn.Linear(LAYERS[1] + 2, 1),
        ]
        signs = torch.tensor([1.0, -1.0])
        values = (
            (
                torch.vstack([first[0], signs[:, None] * weights])[:, :count],
                torch.cat([first[1], signs * bias]),
            ),
            (torch.block_diag(second[0], torch.eye(2)), torch.cat([second[1], torch.zeros(2)])),  # type: ignore[no-untyped-call]
            (torch.cat([last * self.is_deep, signs])[None], torch.zeros(1)),
        )
        for layer, (weight, offset) in zip(layers, values, strict=True):
            layer.weight.copy_(weight)
            layer.bias.copy_(offset)
        return nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2], nn.Flatten(0))


class RankerLearner:
    def __init__(self, choices: Choices, rng: np.random.Generator) -> None:
        self._choices, self._rng = choices, rng
        everyone = np.ones(len(choices.users), bool)
        self._weights = capped_weights(choices.users, everyone, MOST_USER_SHARE * len(everyone))
        sample = choices.where(rng.permutation(len(everyone))[:1000])
        with torch.random.fork_rng([]):
            torch.manual_seed(int(rng.integers(2**31)))
            self.model = Ranker(sample.features[sample.log_counts >= 0])

    def _losses(self, lines: Ints, normalising: float = 0) -> Tensor:
        features, gains, log_counts = (torch.from_numpy(array[lines]) for array in self._choices[:3])
        scores: Tensor = self.model(features.float())
        totals = (scores + log_counts).logsumexp(1)
        losses = ((totals[:, None] - scores) * gains).sum(1) + normalising * totals.square()
        return losses * torch.from_numpy(self._weights[lines])

    def train(self, lines: Ints, epochs: float, rate: float = RATE, least_steps: int = LEAST_STEPS) -> None:
        model = self.model
        groups: list[dict[str, object]] = [
            {"params": [model.change, model.bias, model.first.bias, model.second.bias], "weight_decay": 0.0},
            {"params": [model.first.weight, model.second.weight, model.last]},
        ]
        optimizer = torch.optim.AdamW(groups, weight_decay=DECAY)
        steps = max(math.ceil(epochs * len(lines) / BATCH), least_steps)
        size = min(BATCH, len(lines))
        order = np.concatenate(
            [self._rng.permutation(lines) for _ in range(math.ceil(steps * size / len(lines)))]
        )
        for step in range(steps):
            for group in optimizer.param_groups:
                group["lr"] = rate * (1 - step / steps)
            loss = self._losses(order[step * size : (step + 1) * size], NORMALISING * model.is_deep).mean()
            optimizer.zero_grad()
            (loss + PRIOR_REQUESTS / len(lines) * model.change.square().sum() / 2).backward()  # type: ignore[no-untyped-call]
            optimizer.step()

    @torch.no_grad()
    def losses(self, lines: Ints) -> Floats:
        return np.concatenate(
            [self._losses(part).numpy() for part in np.array_split(lines, 1 + len(lines) // BATCH)]
        )

    def fit(self, lines: Ints) -> None:
        """The MLP stays only if it earns its place on requests that it has not seen, by other users."""
        users = self._choices.users
        is_judged = (self._rng.random(users.max() + 1) < JUDGED_SHARE)[users[lines]]
        taught, judged = lines[~is_judged], lines[is_judged]
        self.train(taught if len(taught) else lines, 2, 3 * RATE)
        if len(taught) and len(judged) > 1:
            shallow, before = copy.deepcopy(self.model), self.losses(judged)
            self.model.is_deep = True
            self.train(taught, EPOCHS)
            gains = before - self.losses(judged)
            if gains.mean() <= CLEAR_GAIN * gains.std() / math.sqrt(len(gains)):
                self.model = shallow

    def finish(self) -> None:
        """Learn from every request, and last from those with the models' scores, as served ones have."""
        lines = np.arange(len(self._weights))
        self.train(lines, 1.5, RATE / 2)
        if len(with_models := lines[self._choices.has_models]) > BATCH:
            self.train(with_models, 1.5, RATE / 3, least_steps=1)

    @torch.no_grad()
    def write(self, directory: Path) -> tuple[str, ...]:
        """Return the features that the graph takes. The last group is left out if it is always 0."""
        path, sample = directory / files.RANKER_GRAPH, self._choices.features[0].astype(np.float32)
        count = len(PRIORS) - len(REPEATS.priors) * (not self.model.scale[-len(REPEATS.priors) :].any())
        sample[:, count:], taken = 0, np.ascontiguousarray(sample[:, :count])
        write_graph(path, self.model.as_mlp(count), (), {"features": torch.from_numpy(taken[:3])}, ["score"])
        (found,) = Graph(path, CPU, 1).run(["score"], {"features": taken})
        if not np.allclose(found, self.model(torch.from_numpy(sample)).numpy(), atol=1e-3):
            raise BundleError("the exported ranker differs from PyTorch's")
        return tuple(PRIORS)[:count]
