"""Read CSV, TSV and their relatives, one row for every row of the file."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from io import StringIO
from itertools import chain, islice

import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank_training.data.files import File, text_blocks
from reelrank_training.data.grid import HEAD_ROWS, Header, IsHeader, find_header, gather, tidy
from reelrank_training.data.table import TextTable
from reelrank_training.data.values import evident_decimal

SEPARATORS = ",;\t|"
# csv takes a separator of one character only.
STAND_IN = "\x1f"
OPEN_QUOTE = 'a quote is not closed; inside quotes, write " as ""'

csv.field_size_limit(8_000_000)


def _rows(blocks: list[str], separator: str, quoted: bool = True, strict: bool = True) -> Iterator[list[str]]:
    mark = separator if len(separator) == 1 else STAND_IN
    padded = re.compile(rf'" +(?=[{mark.strip(" ")}\n]|$)')
    lines = chain.from_iterable(StringIO(padded.sub('"', one.replace(separator, mark))) for one in blocks)
    return csv.reader(
        lines, delimiter=mark, quotechar='"' if quoted else None, skipinitialspace=True, strict=strict
    )


def _head(blocks: list[str], separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    # Under a wrong separator a stray quote can swallow the rest of the file.
    with suppress(csv.Error):
        rows.extend(islice(_rows(blocks, separator, strict=False), HEAD_ROWS))
    return rows


def _header(file: File, blocks: list[str], known: list[str] | IsHeader) -> Header:
    if isinstance(known, list):
        marks = ("::", *SEPARATORS, " ")
        fits = {mark: sum(len(row) == len(known) for row in _head(blocks, mark)) for mark in marks}
        if not any(fits.values()):
            raise DataError(f"{file}: no row has the {len(known)} columns that [data.headers] names")
        return Header(max(fits, key=fits.__getitem__), known, 0)
    heads = {separator: _head(blocks, separator) for separator in SEPARATORS}
    # A space separates only where nothing else does, and then not the words of a lone column's name.
    if all(len(row) < 2 and not known(row) for rows in heads.values() for row in rows):
        heads = {" ": _head(blocks, " ")}
    return find_header(str(file), heads, known)


def read_delimited(
    file: File, content: bytes, known: Header | list[str] | IsHeader, notes: list[str]
) -> TextTable:
    """`known` is a format's fixed layout, without quoting, or the columns' names, or how to find them."""
    blocks = text_blocks(file, content)
    header = known if isinstance(known, Header) else _header(file, blocks, known)
    try:
        cells = gather(_rows(blocks, header.separator, header is not known), header)
    except csv.Error:
        # Many writers quote nothing, and so leave a title such as `"Crocodile" Dundee` as it is.
        cells = gather(_rows(blocks, header.separator, quoted=False), header)
        if any(pc.any(pc.match_substring_regex(one, r'^"([^"]*|.*")$')).as_py() for one in cells[:-1]):
            raise DataError(f"{file}, row {_whole_rows(blocks, header) + 1}: {OPEN_QUOTE}") from None
        notes.append(f"{file}: quotes were read as part of the values")
    blocks.clear()
    table = tidy(str(file), cells, header, notes)
    return replace(table, decimal=evident_decimal(table))


def _whole_rows(blocks: list[str], header: Header) -> int:
    count = 0
    with suppress(csv.Error):
        for _ in _rows(blocks, header.separator):
            count += 1
    return count
