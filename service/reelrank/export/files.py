"""The list of users that an export reads, and the table that it writes."""

import csv
import io
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from reelrank.errors import ConfigError, DataError

SCHEMA = pa.schema(
    {
        "user_id": pa.string(),
        "position": pa.int32(),
        "item_id": pa.string(),
        "score": pa.float64(),
        "probability": pa.float64(),
    }
)
_ROW_GROUP = 100_000
# With the apostrophe itself, so that dropping one leading apostrophe always gives the text back.
_FORMULA = r"^([=+\-@\t\r\n'])"


def _as_text(table: pa.Table) -> pa.Table:
    """Keep a spreadsheet from running a text as a formula."""
    for at, field in enumerate(table.schema):
        if field.type == pa.string():
            table = table.set_column(at, field, pc.replace_substring_regex(table[at], _FORMULA, r"'\1"))
    return table


@contextmanager
def writing(path: Path, schema: pa.Schema = SCHEMA) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that adds rows. The file appears, whole, once the block has ended well."""
    is_csv = path.suffix.lower() == ".csv"
    if not is_csv and path.suffix.lower() != ".parquet":
        raise ConfigError(f"{path} must end in .csv or .parquet")
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    waiting: list[pa.Table] = []

    def flush() -> None:
        table = pa.concat_tables([schema.empty_table(), *waiting])
        writer.write_table(_as_text(table) if is_csv else table)
        waiting.clear()

    def add(table: pa.Table) -> None:
        waiting.append(table)
        if sum(map(len, waiting)) >= _ROW_GROUP:
            flush()

    try:
        with draft.open("xb") as file:
            with (pyarrow.csv.CSVWriter if is_csv else pq.ParquetWriter)(file, schema) as writer:
                yield add
                flush()
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)


def _parquet_ids(path: Path) -> Iterator[str]:
    with pq.ParquetFile(path) as file:
        if "user_id" not in file.schema_arrow.names:
            raise DataError(f"{path} has no column user_id")
        for batch in file.iter_batches(columns=["user_id"]):
            ids = batch["user_id"].drop_null()
            # pandas writes whole numbers as floats, once a column has an empty cell.
            yield from (
                (ids.cast("int64") if pa.types.is_floating(ids.type) else ids).cast("string").to_pylist()
            )


def _text_ids(file: io.TextIOBase, path: Path) -> Iterator[str]:
    first = file.readline()
    delimiter = max(",;\t", key=first.count)
    header = [name.strip().lower() for name in next(csv.reader([first], delimiter=delimiter), [])]
    if "user_id" not in header:
        if len(header) > 1:
            raise DataError(f"{path} has several columns, and none is named user_id")
        file.seek(0)
    column = header.index("user_id") if "user_id" in header else 0
    rows = csv.reader(file, delimiter=delimiter, strict=True)
    for row in filter(None, rows):
        if len(row) != max(len(header), 1):
            raise DataError(f"{path} has a row of {len(row)} cells, where its first has {len(header)}")
        yield row[column].strip()


def read_user_ids(path: Path) -> list[str]:
    """From Parquet or CSV with a column `user_id`, or from an id a line. Each comes once."""
    try:
        if path.suffix.lower() == ".parquet":
            ids = dict.fromkeys(_parquet_ids(path))
        else:
            with path.open(encoding="utf-8-sig", newline="") as file:
                ids = dict.fromkeys(_text_ids(file, path))
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as that") from None
    except (OSError, csv.Error, pa.ArrowException) as error:
        raise DataError(f"cannot read {path}: {error}") from None
    return list(filter(None, ids))
