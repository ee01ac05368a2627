"""`training.json`: what a fit saw and how it went, for the training report."""

from msgspec import Struct

from reelrank_training.evaluate.metrics import CalibrationBin, Figures
from reelrank_training.train.loop import CurvePoint

TRAINING_SUMMARY = "training.json"


class DataSummary(Struct, frozen=True):
    rows: int
    users: int
    items: int
    validation_rows: int
    click_share: float
    # Unix seconds of the first and the last row, if the log has times.
    period: tuple[float, float] | None
    notes: tuple[str, ...]


class Contribution(Struct, frozen=True):
    """The mean absolute term in the logit, over validation rows.

    `fields` names one field for its linear term, two for a pair, and none for the deep part.
    """

    fields: tuple[str, ...]
    size: float


class TrainingSummary(Struct, frozen=True):
    data: DataSummary
    # By model: "click" and "retrieval".
    curves: dict[str, list[CurvePoint]]
    calibration: list[CalibrationBin]
    # By "model", "most_liked", "warm", "cold_users" and "cold_items", where there are such rows.
    metrics: dict[str, Figures]
    # Largest first.
    contributions: list[Contribution]
    # The largest difference between the exported graphs and PyTorch.
    export_difference: float
    seconds: float
