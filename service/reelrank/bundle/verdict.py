"""What the retraining gate decided, as stored with a version."""

from msgspec import Struct, field


class Verdict(Struct, frozen=True):
    passed: bool
    # One or two sentences for people.
    reason: str
    compared_with: str
    # Held-out rows that the figures rest on.
    rows: int
    # By contender ("candidate", "active", "most_liked"), then by name ("auc", ...).
    figures: dict[str, dict[str, float]] = field(default_factory=dict)
