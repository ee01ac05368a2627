"""End an automatic canary by its experiment's verdict."""

import time

from rich.console import Console

from reelrank.errors import ConfigError
from reelrank.experiments.ending import read_counters, record_ended
from reelrank.experiments.results import results
from reelrank.registry import Registry
from reelrank_training.retrain.settings import DAY, Settings


def decide(registry: Registry, settings: Settings, console: Console) -> str | None:
    """Promote the canary, roll it back, or return why it must wait. A manual one is left alone."""
    state = registry.state()
    experiment = state.canary_experiment
    if experiment is None or not experiment.automatic:
        return None
    found = results(registry, experiment, read_counters(settings.home, settings.redis_url))
    reason = f"By {experiment.goal}: {found.lift}. {found.note or ''}".rstrip()
    if found.lift.verdict == "worse":
        registry.rollback(reason, seen=state, automatic=True)
        record_ended(registry, settings.home, settings.redis_url)
        console.print(f"The canary {state.canary} is rolled back. {reason}")
        return None
    if found.lift.verdict == "too early":
        if time.time() - (experiment.started or 0) < settings.auto_days * DAY:
            return f"The canary {state.canary} is still being judged. {reason}"
        # Two good versions seldom differ enough to tell, and the newer knows more users and items.
        reason = f"No harm was found in {settings.auto_days:g} days. {reason}"
    try:
        registry.promote(experiment.treatment, reason=reason, seen=state)
    except ConfigError as error:
        return f"The canary cannot become active: {error}"
    record_ended(registry, settings.home, settings.redis_url)
    console.print(f"The canary {state.canary} is now active. {reason}")
    return None
