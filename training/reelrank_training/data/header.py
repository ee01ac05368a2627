"""Find the separator and the header row of a delimited file."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

SEPARATORS = ",;\t|"
HEAD_ROWS = 100

# How many of the expected names a row holds.
IsHeader = Callable[[Sequence[str]], int]


class Header(NamedTuple):
    """`rows_above` counts the rows before the data; `width` the cells of the widest row seen."""

    separator: str
    names: list[str]
    rows_above: int
    width: int


def _head(path: Path, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    # Under a wrong separator a stray quote can swallow the rest of the file.
    with path.open(encoding="utf-8", newline="") as text, suppress(csv.Error):
        for row in islice(csv.reader(text, delimiter=separator, skipinitialspace=True), HEAD_ROWS):
            rows.append([cell.strip() for cell in row])
    return rows


def _candidates(path: Path, is_header: IsHeader) -> Iterator[tuple[tuple[int, int, int], Header]]:
    for separator in SEPARATORS:
        rows = _head(path, separator)
        widths = Counter(len(row) for row in rows if any(row))
        for index, row in enumerate(rows):
            if any(row):
                known = is_header(row)
                # With no known name in sight, the best guess still makes for a useful message.
                usual = widths[len(row)] * (len(row) > 1)
                last_named = max(position for position, name in enumerate(row) if name)
                rank = (known, last_named if known else usual, -index)
                yield rank, Header(separator, row[: last_named + 1], index + 1, max(map(len, rows[index:])))


def find_header(path: Path, is_header: IsHeader) -> Header | None:
    """The first of the longest rows with most of the expected names; None for an empty file."""
    return max(_candidates(path, is_header), key=lambda ranked: ranked[0], default=(None, None))[1]
