"""`reelrank models`."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer
from rich.table import Column

from reelrank.cli import experiments
from reelrank.cli.terminal import print_table, utc
from reelrank.errors import StoreError
from reelrank.options import DEFAULT_HOME, Goal, Home, Models, RedisUrl
from reelrank.state import POSITIVE, Change, Run, State

if TYPE_CHECKING:
    from reelrank.registry import Registry
    from reelrank.serving.overview import Overview, VersionSummary

app = typer.Typer(help="Manage versions and experiments.", no_args_is_help=True)
AsJson = Annotated[bool, typer.Option("--json", envvar="REELRANK_JSON", help="Print JSON.")]
_FIGURES = ("auc", "ndcg@10")
_RECENT_CHANGES = 5
_HELD = (
    "Retraining goes on, but promotes nothing until you promote a newer version. "
    "If bad events were the cause, leave them out: reelrank-train retrain --ignore FROM/TO"
)


def _registry(home: Home, models: Models) -> "Registry":
    from reelrank.registry import Registry

    return Registry.at(home, models)


def _overview(home: Home, models: Models, redis_url: RedisUrl) -> "Overview":
    from reelrank.serving.overview import Overview, overview, without_store
    from reelrank.store.opening import open_store

    async def read() -> Overview:
        try:
            async with open_store(home, redis_url) as store:
                return await overview(registry, store)
        except StoreError as error:
            return without_store(registry, error)

    registry = _registry(home, models)
    found = asyncio.run(read()) if registry.versions() else Overview([], [], [])
    if found.store_error:
        typer.echo(f"warning: no click rates, and only earlier results. {found.store_error}", err=True)
    return found


def _announce(state: State) -> None:
    canary = f" Canary: {state.canary}, for {state.share:g}% of users." if state.canary else ""
    typer.echo(f"Active: {state.active}.{canary}")
    if state.held:
        typer.echo(_HELD)


def _version_cells(summary: "VersionSummary") -> list[str]:
    own, rate, verdict = summary.metrics.get("model", {}), summary.click_rate, summary.verdict
    ours, theirs = (verdict.figures.get(name, {}) if verdict else {} for name in ("candidate", "active"))
    return [
        summary.version,
        f"canary {summary.share:g}%" if summary.role == "canary" else summary.role,
        "unreadable" if summary.error else summary.model or "",
        f"{'passed' if verdict.passed else 'rejected'} against {verdict.compared_with}" if verdict else "",
        *(
            f"{ours[name] - theirs[name]:+.3f}" if name in ours and name in theirs else ""
            for name in _FIGURES
        ),
        *(f"{own[name]:.3f}" if name in own else "" for name in _FIGURES),
        f"{rate.rate:.1%} ({rate.low:.1%} to {rate.high:.1%}) of {rate.shown:,}" if rate else "",
    ]


def _print_history(changes: list[Change]) -> None:
    rows = [
        [utc(one.at), one.action, one.version, f"{one.share:g}%", one.replaced or "", one.reason]
        for one in changes
    ]
    if rows:
        print_table(
            ["time", "change", Column("to", min_width=20), "users", Column("from", min_width=20), "reason"],
            rows,
        )


def _print_runs(runs: list[Run]) -> None:
    if rows := [[utc(one.started), one.outcome, one.version or "", one.reason] for one in runs]:
        print_table(["retraining run", "outcome", Column("version", min_width=20), "reason"], rows)


@app.command("list")
def list_versions(
    home: Home = DEFAULT_HOME, models: Models = None, redis_url: RedisUrl = None, as_json: AsJson = False
) -> None:
    """Show the versions with their figures, the running experiments, and the latest changes."""
    found = _overview(home, models, redis_url)
    if as_json:
        typer.echo(msgspec.json.encode(found.versions))
    elif not found.versions:
        typer.echo("No versions yet. Fit one: reelrank-train fit DATA")
    else:
        gate = ["gate", "AUC gain", "NDCG@10 gain"]
        own = ["AUC*", "NDCG@10*", "click rate (95%)*"]
        rows = list(map(_version_cells, found.versions))
        print_table([Column("version", min_width=20), "role", "model", *gate, *own], rows)
        typer.echo("* On each version's own rows or period: not comparable. The gains are on the same rows.")
        for experiment in found.experiments:
            if not experiment.ended:
                experiments.print_experiment(experiment, experiment.results)
        _print_history(found.history[-_RECENT_CHANGES:])
        _print_runs(found.runs[-1:])
        if found.held:
            typer.echo(_HELD)


@app.command()
def history(
    home: Home = DEFAULT_HOME, models: Models = None, redis_url: RedisUrl = None, as_json: AsJson = False
) -> None:
    """Show the promotions, the rollbacks, the retraining runs, and the experiments with their verdicts."""
    found = _overview(home, models, redis_url)
    if as_json:
        typer.echo(
            msgspec.json.encode(
                {"history": found.history, "experiments": found.experiments, "runs": found.runs}
            )
        )
        return
    _print_history(found.history)
    _print_runs(found.runs)
    for experiment in found.experiments:
        experiments.print_experiment(experiment, experiment.results)


@app.command()
def promote(
    version: str,
    share: Annotated[
        float,
        typer.Option(envvar="REELRANK_PROMOTE_SHARE", help="Percentage of users; under 100 makes a canary."),
    ] = 100,
    goal: Goal = POSITIVE,
    home: Home = DEFAULT_HOME,
    models: Models = None,
    redis_url: RedisUrl = None,
) -> None:
    """Make a version active, or the canary. Running servers follow."""
    from reelrank.experiments.ending import record_ended

    registry = _registry(home, models)
    _announce(registry.promote(version, share, goal=experiments.checked_goal(registry, goal)))
    record_ended(registry, home, redis_url)


@app.command()
def rollback(home: Home = DEFAULT_HOME, models: Models = None, redis_url: RedisUrl = None) -> None:
    """End the canary if there is one; otherwise return to the version that was active before."""
    from reelrank.experiments.ending import record_ended

    registry = _registry(home, models)
    _announce(registry.rollback())
    record_ended(registry, home, redis_url)


app.command()(experiments.experiment)
app.command()(experiments.holdout)


@app.command()
def prune(
    keep: Annotated[int, typer.Option(envvar="REELRANK_KEEP", min=0, help="Newest versions to keep.")] = 3,
    home: Home = DEFAULT_HOME,
    models: Models = None,
) -> None:
    """Remove old versions, but never one that serves or that a rollback would return to."""
    typer.echo(f"Removed: {', '.join(_registry(home, models).prune(keep)) or 'nothing'}.")
