"""Read any supported file as a table of text, and find the columns that it must have."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank_training.data.delimited import read_delimited
from reelrank_training.data.files import File, plain_name
from reelrank_training.data.movielens import read_native
from reelrank_training.data.roles import Role, find_name
from reelrank_training.data.sources import DataConfig
from reelrank_training.data.table import ELEMENT_MARK, Column, TextTable
from reelrank_training.data.typed import read_json_lines, read_parquet

LONGEST_ID = 256
LISTED_COLUMNS = 30
SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")


def _read(file: File, ids: Mapping[Role, Sequence[str]], notes: list[str]) -> TextTable:
    suffix = plain_name(file).suffix
    if suffix in SPREADSHEET_SUFFIXES:
        raise DataError(f"{file}: is a spreadsheet; save it as CSV")
    if suffix in (".parquet", ".pq"):
        return read_parquet(file, notes)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return read_json_lines(file, notes)
    return read_native(file, notes) or read_delimited(
        file, lambda row: sum(bool(find_name(names, row)) for names in ids.values()), notes
    )


def required_name(table: TextTable, role: Role, names: Sequence[str], reason: str = "") -> str:
    if name := find_name(names, table.names):
        return name
    found = ", ".join(repr(name[:40]) for name in table.names[:LISTED_COLUMNS])
    raise DataError(
        f"{table.file}: the header row has no column {names[0] or role!r}{reason}; it has {found}. "
        f'Rename a column, or set {role} = "its name" under [data.columns]'
    )


def _whole_ids(table: TextTable, name: str, notes: list[str]) -> TextTable:
    """pandas writes 7 as `7.0` once a column has an empty cell, and no request would name that id."""
    cells = table.cells[name]
    if not pc.all(pc.match_substring_regex(cells, r"^-?\d+\.0$")).as_py():
        return table
    notes.append(f"{table.column(name)}: every id ends in .0, which was removed")
    return table.with_column(name, pc.utf8_slice_codeunits(cells, 0, -2))


def read_table(
    file: File, ids: Mapping[Role, Sequence[str]], config: DataConfig, notes: list[str]
) -> TextTable:
    """`ids` holds the names that each of the table's id columns may go by."""
    table = _read(file, ids, notes)
    id_names = [required_name(table, role, names) for role, names in ids.items()]
    name, count = Counter(table.names).most_common(1)[0]
    if count > 1:
        raise DataError(f"{file}: the header row has {count} columns named {name!r}; rename or remove one")
    if not len(table.cells):
        raise DataError(f"{file}: is empty, with no rows of data")
    for name in id_names:
        table = _whole_ids(table, name, notes)
    return replace(table, decimal=config.decimal or table.decimal)


def check_ids(column: Column) -> None:
    too_long = pc.greater(pc.utf8_length(column.cells), LONGEST_ID)
    column.refuse(too_long, f"is longer than the {LONGEST_ID} characters that an id may have")
    column.refuse(pc.starts_with(column.cells, ELEMENT_MARK), "is a list, not one id")
