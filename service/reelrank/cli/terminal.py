"""Print for a person. Labels and reasons can hold a client's text, which must not steer the terminal."""

from datetime import UTC, datetime

from rich import box
from rich.console import Console
from rich.table import Column, Table


def printable(text: str) -> str:
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def print_table(headings: list[Column | str], rows: list[list[str]]) -> None:
    safe = (printable(one) if isinstance(one, str) else one for one in headings)
    table = Table(*safe, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*("\n".join(map(printable, cell.split("\n"))) for cell in row))
    console = Console(markup=False, emoji=False)
    console.width = console.width if console.is_terminal else 180
    console.print(table)


def utc(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
