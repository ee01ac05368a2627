"""Progress bars and tables of figures."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn
from rich.table import Table

from reelrank.bundle.manifest import Manifest, against_rules
from reelrank_training.evaluate.metrics import Figures
from reelrank_training.train.loop import OnRound

COUNTS = ("rows", "users", "moments")


@contextmanager
def progress_bars(console: Console) -> Iterator[OnRound]:
    tasks: dict[str, TaskID] = {}
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, refresh_per_second=2) as progress:

        def on_round(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = progress.add_task(stage)
                # A log file gets no live bars.
                if not console.is_terminal:
                    console.print(f"{stage} ...")
            progress.update(tasks[stage], completed=done, total=total)

        yield on_round


def metrics_table(title: str, metrics: Mapping[str, Figures]) -> Table:
    table = Table("", title=title)
    for group in metrics:
        table.add_column(group.replace("_", " "), justify="right")
    for name in dict.fromkeys(name for figures in metrics.values() for name in figures):
        style = ",.0f" if name in COUNTS else ".4f"
        table.add_row(name, *(format(one[name], style) if name in one else "" for one in metrics.values()))
    return table


def print_replay(console: Console, title: str, replay: Mapping[str, Figures]) -> None:
    if not replay:
        console.print("Nobody likes anything in these rows, so there is nothing to replay.")
        return
    console.print(metrics_table(title, replay))
    console.print(against_rules(replay), soft_wrap=True)


def print_validation(console: Console, manifest: Manifest) -> None:
    if manifest.metrics:
        console.print(metrics_table("Validation, with no live events", manifest.metrics))
    if manifest.replay:
        print_replay(console, "Validation: the end of the log, in live time", manifest.replay)
    if manifest.is_full_of_repeats:
        console.print(
            f"{manifest.repeat_share:.0%} of the likes are of an item that the user has had before. "
            "/rank leaves those out unless you ask for them, as these figures do:\n"
            """  curl localhost:8000/rank -d '{"user_id": "...", "exclude_seen": false}'""",
            soft_wrap=True,
        )
