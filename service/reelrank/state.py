"""`state.json`: what serves, the way back, the experiments, and how it came to be so.

Every worker follows this one file, so it also holds what they must know of retraining.
"""

import secrets
import time
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

# A field with a default needs no new format.
STATE_FORMAT = 1
# The treatment's name where the control is another system.
OURS = "reelrank"
# The measure that counts every event which the model takes for a like.
POSITIVE = "positive"
MAX_VARIANTS = 4
_ROLLBACK_DEPTH, _KEPT_CHANGES, _KEPT_EXPERIMENTS, _KEPT_RUNS = 20, 100, 20, 30

Outcome = Literal[
    "running",
    "promoted",
    "canary",
    "nothing new",
    # For a canary's verdict, or for enough likes to fit the first models.
    "waiting",
    # To another run, or to someone who changed what serves meanwhile.
    "gave way",
    # The version passed, but a person has rolled back, so a person must promote it.
    "held",
    "rejected",
    "bad data",
    "failed",
    "killed",
]
_NEEDING_A_PERSON: tuple[Outcome, ...] = ("held", "rejected", "bad data", "failed", "killed")


class Experiment(Struct, frozen=True):
    kind: Literal["canary", "variant", "holdout"]
    # The canary and the active version, or OURS and another system's label.
    treatment: str
    control: str
    # The treatment's percentage of users, where reelrank splits them.
    share: float | None = None
    # The measure that gives the verdict.
    goal: str = POSITIVE
    # Whether retraining promotes or rolls back by that verdict.
    automatic: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    # None for a canary that the first release started.
    started: float | None = field(default_factory=time.time)
    ended: float | None = None
    outcome: Literal["promoted", "rolled back", "replaced", "ended"] | None = None


class Change(Struct, frozen=True):
    """`version` began to serve `share` percent of users, in place of `replaced`."""

    action: Literal["promotion", "canary", "rollback"]
    version: str
    replaced: str | None
    share: float = 100
    reason: str = ""
    at: float = field(default_factory=time.time)


class Run(Struct, frozen=True):
    """One run of `retrain`. `version` is the one that it fitted, or found to be fitted already."""

    outcome: Outcome
    version: str | None = None
    reason: str = ""
    started: float = field(default_factory=time.time)
    ended: float | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(4))


class Period(Struct, frozen=True, order=True):
    """Unix seconds on the server's clock, both ends included."""

    start: float
    end: float

    def __str__(self) -> str:
        moments = (datetime.fromtimestamp(end, UTC) for end in (self.start, self.end))
        return "/".join(moment.isoformat().replace("+00:00", "Z") for moment in moments)


class State(Struct, frozen=True):
    format_version: int = STATE_FORMAT
    active: str | None = None
    canary: str | None = None
    # The percentage of users that the canary serves.
    share: float = 0
    # Formerly active versions. This and the next three are oldest first.
    previous: tuple[str, ...] = ()
    experiments: tuple[Experiment, ...] = ()
    history: tuple[Change, ...] = ()
    runs: tuple[Run, ...] = ()
    # A person went back to an older version. Retraining would learn the same again, so it promotes nothing.
    held: bool = False
    # Events received in these periods count for nothing: the way back from a flood.
    ignored: tuple[Period, ...] = ()

    @property
    def serving(self) -> list[str]:
        return [version for version in (self.active, self.canary) if version]

    @property
    def running(self) -> list[Experiment]:
        return [one for one in self.experiments if one.ended is None]

    @property
    def canary_experiment(self) -> Experiment | None:
        return next((one for one in self.running if one.kind == "canary"), None)

    @property
    def needs_attention(self) -> bool:
        """Whether retraining is stuck: its last word was bad, and nobody has changed what serves since."""
        changed = self.history[-1].at if self.history else 0
        for run in reversed(self.runs):
            # Finding nothing new since a rejected version leaves that rejection standing.
            is_repeat = run.outcome == "nothing new" and run.version not in self.serving
            if run.ended and run.outcome != "gave way" and not is_repeat:
                return run.outcome in _NEEDING_A_PERSON and run.ended > changed
        return False

    def with_run(self, run: Run) -> "State":
        """Added, or in place of its own earlier record."""
        runs = {one.id: one for one in (*self.runs, run)}
        return replace(self, runs=tuple(runs.values())[-_KEPT_RUNS:])

    def with_dead_runs_ended(self) -> "State":
        """For the holder of the retraining lock, who knows that no other run is alive."""
        reason = "The run left no result: it was killed, perhaps for lack of memory, or lost its machine."
        killed = {"outcome": "killed", "reason": reason, "ended": time.time()}
        return replace(self, runs=tuple(one if one.ended else replace(one, **killed) for one in self.runs))

    def completed(self) -> "State":
        """The first release wrote a canary without an experiment."""
        if not (self.active and self.canary) or self.canary_experiment:
            return self
        name = f"{self.canary}-{self.share:g}"
        return self.with_started(
            Experiment("canary", self.canary, self.active, self.share, id=name, started=None)
        )

    def with_started(self, experiment: Experiment) -> "State":
        forgotten = [one for one in self.experiments if one.ended][:-_KEPT_EXPERIMENTS]
        return replace(
            self, experiments=(*(one for one in self.experiments if one not in forgotten), experiment)
        )

    def with_edited(self, experiment: Experiment | None, **changes: object) -> "State":
        edited = (replace(one, **changes) if one == experiment else one for one in self.experiments)
        return replace(self, experiments=tuple(edited))

    def with_ended(self, experiment: Experiment | None, outcome: str) -> "State":
        return self.with_edited(experiment, ended=time.time(), outcome=outcome)

    def variant_experiment(self, label: str) -> Experiment | None:
        return next((one for one in self.running if one.kind == "variant" and one.control == label), None)

    def lacks_variant(self, label: str) -> bool:
        """Whether events with this label should start an experiment."""
        room = sum(one.kind == "variant" for one in self.running) < MAX_VARIANTS
        return room and label != OURS and not self.variant_experiment(label)

    def _after(self, change: Change, outcome: str, **changes: object) -> "State":
        """Every change of what serves ends the canary's experiment."""
        state = self.with_ended(self.canary_experiment, outcome)
        history = (*self.history, change)[-_KEPT_CHANGES:]
        return replace(state, history=history, **{"canary": None, "share": 0, "held": False} | changes)

    def promoted(self, version: str, reason: str) -> "State":
        previous = tuple(name for name in (*self.previous, self.active) if name and name != version)
        outcome = {self.canary: "promoted", self.active: "rolled back"}.get(version, "replaced")
        change = Change("promotion", version, self.active, reason=reason)
        goes_back = version in self.previous or (version == self.active and self.canary is not None)
        return self._after(
            change, outcome, active=version, previous=previous[-_ROLLBACK_DEPTH:], held=goes_back
        )

    def with_canary(self, experiment: Experiment, reason: str) -> "State":
        """Another share moves users between the sides, so counting starts again. Another goal does not."""
        version, share = experiment.treatment, experiment.share or 0
        if (version, share) == (self.canary, self.share):
            return self.with_edited(
                self.canary_experiment, goal=experiment.goal, automatic=experiment.automatic
            )
        change = Change("canary", version, self.canary, share, reason)
        return self._after(change, "replaced", canary=version, share=share).with_started(experiment)

    def rolled_back(self, version: str, reason: str, automatic: bool) -> "State":
        """`version` is the active one, to end a canary, or one of `previous`."""
        previous = (
            self.previous[: self.previous.index(version)] if version in self.previous else self.previous
        )
        change = Change("rollback", version, self.canary or self.active, reason=reason)
        return self._after(change, "rolled back", active=version, previous=previous, held=not automatic)
