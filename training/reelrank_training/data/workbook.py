"""Read a sheet of an Excel workbook. Its numbers and dates become the text that a clean CSV file has."""

from dataclasses import replace

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank_training.data.files import File, as_data_error
from reelrank_training.data.grid import HEAD_ROWS, Header, IsHeader, find_header, gather, tidy
from reelrank_training.data.table import TextTable

# A cell that holds only a clock time is counted from this day.
NO_DAY = r"^1899-12-3[01] "


def _texts(cells: pa.ChunkedArray) -> list[str]:
    texts = pc.replace_substring_regex(cells.cast(pa.string()), NO_DAY, "").fill_null("").to_pylist()
    # Long runs of digits that are all exact floats were numbers, and so were rounded. `.0` marks them.
    long = {text for text in texts if len(text) > 16 and text.isdecimal()}
    were_numbers = all(f"{float(text):.0f}" == text for text in long)
    return [f"{text}.0" if were_numbers and text in long else text for text in texts]


def _rows(book: fastexcel.ExcelReader, name: str) -> list[list[str]]:
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    return [list(row) for row in zip(*map(_texts, pa.table(sheet).columns), strict=True)]


def read_sheet(file: File, content: bytes, known: list[str] | IsHeader, notes: list[str]) -> TextTable:
    with as_data_error(file, "read as a workbook"):
        book = fastexcel.read_excel(content)
        sheets = {name: _rows(book, name) for name in book.sheet_names if file.sheet in ("", name)}
    # A sheet of notes has no two rows with several cells.
    tables = [name for name, rows in sheets.items() if sum(sum(map(bool, row)) > 1 for row in rows) > 1]
    names = tables or [name for name in sheets if sheets[name]]
    if len(names) > 1 or not sheets:
        listed = names or book.sheet_names
        raise DataError(
            f"{file}: the workbook's sheets are {', '.join(map(repr, listed))}; "
            f"name one after a #, as in '{file.relative}#{listed[0]}'"
        )
    rows = sheets[names[0]] if names else []
    if isinstance(known, list):
        header = Header("", known, 0)
    else:
        header = find_header(str(file), {"": rows[:HEAD_ROWS]}, known)
    header = header._replace(names=header.names + [""] * (max(map(len, rows), default=0) - len(header.names)))
    return replace(tidy(str(file), gather(rows, header), header, notes), decimal=".")
