"""What the retraining gate decided, as stored with a version."""

from typing import Literal

from msgspec import Struct, field

# New rows that neither version has trained on, the replay of the latest of those, or a sample of older rows.
Rows = Literal["new", "live", "older"]


class Check(Struct, frozen=True):
    rows: Rows
    # A figure's name, such as "auc".
    measure: str
    candidate: float
    active: float
    # How much worse the candidate is, and how much worse it may be. A gain is below 0.
    loss: float
    allowance: float

    @property
    def passed(self) -> bool:
        return self.loss <= self.allowance


class Verdict(Struct, frozen=True):
    passed: bool
    # A few sentences for people.
    reason: str
    compared_with: str
    # Held-out rows that the figures rest on.
    rows: int
    # By contender ("candidate", "active", "most_liked"), then by name ("auc", ...).
    figures: dict[str, dict[str, float]] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()
