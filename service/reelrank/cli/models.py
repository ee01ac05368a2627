"""`reelrank models`."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from reelrank.errors import StoreError
from reelrank.options import DEFAULT_HOME, Home, Models, RedisUrl

if TYPE_CHECKING:
    from reelrank.registry import Registry
    from reelrank.serving.overview import VersionSummary
    from reelrank.state import State

app = typer.Typer(help="Manage versions.", no_args_is_help=True)


def _registry(home: Home, models: Models) -> "Registry":
    from reelrank.registry import Registry

    return Registry.at(home, models)


def _announce(state: "State") -> None:
    canary = f" Canary: {state.canary}, for {state.share:g}% of users." if state.canary else ""
    typer.echo(f"Active: {state.active}.{canary}")


def _cells(summary: "VersionSummary") -> list[str]:
    figures, rate, verdict = summary.metrics.get("model", {}), summary.click_rate, summary.verdict
    gate = ("passed" if verdict.passed else "rejected") if verdict else ""
    return [
        summary.version,
        f"canary {summary.share:g}%" if summary.role == "canary" else summary.role,
        "unreadable" if summary.error else summary.model or "",
        *(f"{figures[name]:.3f}" if name in figures else "" for name in ("auc", "ndcg@10")),
        gate,
        f"{rate.rate:.1%} ({rate.low:.1%} to {rate.high:.1%}) of {rate.shown:,}" if rate else "",
    ]


@app.command("list")
def list_versions(
    home: Home = DEFAULT_HOME,
    models: Models = None,
    redis_url: RedisUrl = None,
    as_json: Annotated[bool, typer.Option("--json", envvar="REELRANK_JSON", help="Print JSON.")] = False,
) -> None:
    """Show each version's role, validation figures, gate verdict and live click rate."""
    from reelrank.serving.overview import summaries
    from reelrank.store.opening import open_store

    async def outcomes() -> dict[str, dict[str, int]]:
        try:
            async with open_store(home, redis_url) as store:
                return await store.outcomes()
        except StoreError as error:
            typer.echo(f"warning: no click rates. {error}", err=True)
            return {}

    registry = _registry(home, models)
    found = summaries(registry, asyncio.run(outcomes())) if registry.versions() else []
    if as_json:
        typer.echo(msgspec.json.encode(found))
    elif not found:
        typer.echo("No versions yet. Fit one: reelrank-train fit DATA")
    else:
        headings = ("role", "model", "AUC", "NDCG@10", "gate", "click rate (95%)")
        table = Table(Column("version", min_width=20), *headings, box=box.SIMPLE_HEAD, pad_edge=False)
        for summary in found:
            table.add_row(*_cells(summary))
        console = Console(markup=False)
        console.width = console.width if console.is_terminal else 160
        console.print(table)


@app.command()
def promote(
    version: str,
    share: Annotated[
        float,
        typer.Option(envvar="REELRANK_PROMOTE_SHARE", help="Percentage of users; under 100 makes a canary."),
    ] = 100,
    home: Home = DEFAULT_HOME,
    models: Models = None,
) -> None:
    """Make a version active, or the canary. Running servers follow."""
    _announce(_registry(home, models).promote(version, share))


@app.command()
def rollback(home: Home = DEFAULT_HOME, models: Models = None) -> None:
    """End the canary if there is one; otherwise return to the version that was active before."""
    _announce(_registry(home, models).rollback())


@app.command()
def prune(
    keep: Annotated[int, typer.Option(envvar="REELRANK_KEEP", min=0, help="Newest versions to keep.")] = 3,
    home: Home = DEFAULT_HOME,
    models: Models = None,
) -> None:
    """Remove old versions, but never one that serves or that a rollback would return to."""
    typer.echo(f"Removed: {', '.join(_registry(home, models).prune(keep)) or 'nothing'}.")
