"""How long and how fast to train, from the size of the log and the user's options."""

from typing import NamedTuple

from reelrank_training.models.ensemble import ModelOptions

# From the strongest regularisation to the weakest. A noisy ad log wants the first, repeat visits the last.
PRIOR_WEIGHTS = (1.0, 0.5, 0.25)
# With fewer epochs than this for each weight, nothing is overfitted and there is nothing to choose.
MIN_EPOCHS_TO_CHOOSE = 2.0
SHORT_FIT_PRIOR_WEIGHT = 0.5
LAST_CYCLE_SHARE = 0.35
CLICK_RATES = {"adam": 0.03, "sgd": 10.0}
TWO_TOWER_RATES = {"adam": 0.01, "sgd": 10.0}
# Up to this many rows a log gets the most epochs. Beyond, the work grows far slower than the rows.
SMALL_LOG = 75_000
MOST_CLICK_EPOCHS, CLICK_EPOCHS_POWER = 24, -0.6
MOST_TWO_TOWER_EPOCHS, TWO_TOWER_EPOCHS_POWER = 6, -0.7
DENSE_DECAY, MOST_DENSE_DECAY = 0.2, 5.0
DEVIATION_PER_ROW, LEAST_DEVIATION, MOST_DEVIATION = 5e-6, 0.03, 0.2


class Plan(NamedTuple):
    """`epochs` is the sum over the cycles before the last."""

    epochs: float
    batch_size: int
    rate: float


def _clamp(number: int, lowest: int, highest: int) -> int:
    return min(max(number, lowest), highest)


def _epochs(rows: int, most: int, power: float) -> float:
    return float(most * max(rows / SMALL_LOG, 1) ** power)


def click_plan(rows: int, options: ModelOptions) -> Plan:
    # Plain SGD needs many steps. Adam gains more from sharing a step's work on the table among many rows.
    if options.optimizer == "sgd":
        batch_size = _clamp(rows // 50, 64, 256)
    else:
        batch_size = _clamp(rows // 20, 256, _clamp(rows // 500, 1024, 4096))
    return Plan(
        options.epochs or max(_epochs(rows, MOST_CLICK_EPOCHS, CLICK_EPOCHS_POWER), 1),
        options.batch_size or batch_size,
        options.learning_rate or CLICK_RATES[options.optimizer],
    )


def dense_decay(rows: int) -> float:
    """The MLP and the loadings have no prior, so a small log must hold them back by weight decay."""
    return min(DENSE_DECAY * SMALL_LOG / rows, MOST_DENSE_DECAY)


def prior_deviation(rows: int, options: ModelOptions) -> float:
    """A small log starts out nearly linear: it has too few rows to learn that most pairs mean nothing."""
    if options.optimizer == "sgd":
        # Its steps shrink with the factors, so it would never leave a start near zero.
        return MOST_DEVIATION
    return min(max(rows * DEVIATION_PER_ROW, LEAST_DEVIATION), MOST_DEVIATION)


def two_tower_plan(entries: int, options: ModelOptions) -> Plan:
    epochs = _epochs(entries, MOST_TWO_TOWER_EPOCHS, TWO_TOWER_EPOCHS_POWER)
    batch_size = _clamp(entries // 40, 64, 512)
    return Plan(min(epochs, options.epochs or epochs), batch_size, TWO_TOWER_RATES[options.optimizer])


def prior_weights(epochs: float, options: ModelOptions) -> tuple[float, ...]:
    if options.prior_weight:
        return (options.prior_weight,)
    return PRIOR_WEIGHTS if epochs >= MIN_EPOCHS_TO_CHOOSE * len(PRIOR_WEIGHTS) else (SHORT_FIT_PRIOR_WEIGHT,)
