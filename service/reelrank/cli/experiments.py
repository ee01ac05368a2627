"""`reelrank models experiment` and `holdout`, and what the other commands need of experiments."""

from typing import TYPE_CHECKING, Annotated

import typer

from reelrank.cli.terminal import print_table, printable, utc
from reelrank.errors import ConfigError, NotFoundError
from reelrank.options import DEFAULT_HOME, Goal, Home, Models, RedisUrl
from reelrank.state import MAX_VARIANTS, OURS, POSITIVE, Experiment, State

if TYPE_CHECKING:
    from reelrank.experiments.measures import Side
    from reelrank.experiments.results import Results
    from reelrank.registry import Registry

End = Annotated[bool, typer.Option("--end", help="End it, and record its result.")]


def checked_goal(registry: "Registry", goal: str) -> str:
    from reelrank.experiments import counters

    if goal == POSITIVE:
        return goal
    return counters.checked_goal(registry.manifest(registry.active()).schema, goal)


def _side_cell(side: "Side") -> str:
    return f"{side.total:,.0f}" + ("" if side.rate is None else f" ({side.rate:.3g} per item shown)")


def print_experiment(experiment: Experiment, results: "Results") -> None:
    share = f", for {experiment.share:g}% of users" if experiment.share else ""
    since = f", from {utc(experiment.started)}" if experiment.started else ""
    until = f", {experiment.outcome} {utc(experiment.ended)}" if experiment.ended else ""
    lines = [
        "",
        f"Experiment: {experiment.treatment} against {experiment.control}{share}{since}{until}.",
        f"Verdict by {experiment.goal}: {results.lift}. {results.note or ''}".rstrip(),
        *([results.summary] if results.summary else []),
    ]
    typer.echo("\n".join(map(printable, lines)))
    rows = [
        [name, scenario, _side_cell(one.treatment), _side_cell(one.control), str(one.lift)]
        for scenario, measures in [("all", results.measures), *results.scenarios.items()]
        for name, one in measures.items()
    ]
    if rows:
        print_table(["measure", "scenario", experiment.treatment, experiment.control, "verdict"], rows)


def _end(registry: "Registry", experiment: Experiment, home: Home, redis_url: RedisUrl) -> None:
    from reelrank.experiments.ending import record_ended
    from reelrank.experiments.results import results

    def same(state: State) -> Experiment | None:
        return next((one for one in state.running if one.id == experiment.id), None)

    state = registry.change(lambda state: state.with_ended(same(state), "ended"))
    record_ended(registry, home, redis_url)
    for ended in (one for one in state.experiments if one.id == experiment.id):
        print_experiment(ended, results(registry, ended, {}))


def _labels(state: State) -> str:
    return printable(", ".join(one.control for one in state.running if one.kind == "variant") or "none")


def experiment(
    variant: Annotated[str, typer.Argument(help="The label that the other system's events carry.")],
    goal: Goal = POSITIVE,
    end: End = False,
    home: Home = DEFAULT_HOME,
    models: Models = None,
    redis_url: RedisUrl = None,
) -> None:
    """Start an experiment against another system, set its goal, or end it."""
    from reelrank.registry import Registry

    registry, label = Registry.at(home, models), printable(variant)
    registry.active()
    if end:
        state = registry.state()
        if not (running := state.variant_experiment(variant)):
            raise NotFoundError(f"no experiment against {label} is running. Those that are: {_labels(state)}")
        _end(registry, running, home, redis_url)
        return
    if variant in ("", OURS):
        raise ConfigError("give the label of the other system's events")
    goal, is_new = checked_goal(registry, goal), not registry.state().variant_experiment(variant)

    def step(state: State) -> State:
        if running := state.variant_experiment(variant):
            return state.with_edited(running, goal=goal)
        if not state.lacks_variant(variant):
            raise ConfigError(f"at most {MAX_VARIANTS} run at once. First --end one of: {_labels(state)}")
        return state.with_started(Experiment("variant", OURS, variant, goal=goal))

    registry.change(step)
    typer.echo(f"The experiment against {label} {'has started, and ' * is_new}is judged by {goal}.")


def holdout(
    share: Annotated[
        float | None,
        typer.Option(envvar="REELRANK_HOLDOUT_SHARE", help="Percentage of users who get the popular list."),
    ] = None,
    goal: Goal = POSITIVE,
    end: End = False,
    home: Home = DEFAULT_HOME,
    models: Models = None,
    redis_url: RedisUrl = None,
) -> None:
    """Give a share of users the plain popular list, to measure what personalisation adds."""
    from reelrank.experiments.ending import record_ended
    from reelrank.experiments.holdout import running, started
    from reelrank.registry import Registry

    registry = Registry.at(home, models)
    registry.active()
    if end:
        if not (found := running(registry.state())):
            raise NotFoundError("no holdout is running")
        _end(registry, found, home, redis_url)
        return
    if share is None or not 0.01 <= share <= 99.99:
        raise ConfigError(
            "give --share, from 0.01 to 99.99, or --end. To see the verdict: reelrank models list"
        )
    goal = checked_goal(registry, goal)
    registry.change(lambda state: started(state, share, goal))
    record_ended(registry, home, redis_url)
    typer.echo(
        f"{share:g}% of users get the popular list. To see the verdict by {goal}: reelrank models list"
    )
