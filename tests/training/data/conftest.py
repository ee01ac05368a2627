from pathlib import Path

import pytest

from reelrank_training.data.load import load
from reelrank_training.data.sources import DataConfig, Sources


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = Path(tmp_path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def read(write):
    """Load a log, and side tables, from their contents. Other keywords go to the [data] config."""

    def read(log, name="log.csv", items=None, users=None, threshold=None, schema=None, **config):
        items = None if items is None else write("items.csv", items)
        users = None if users is None else write("users.csv", users)
        return load(Sources(write(name, log), items, users, threshold, DataConfig(**config)), schema)

    return read


@pytest.fixture
def read_column(read):
    """Load a log that has one more column. With `clicks`, its rows take turns as click and non-click."""

    def read_column(name, values, separator=";", clicks=False, **options):
        rows = [("user_id", "item_id", name), *(("u", "i", str(value)) for value in values)]
        if clicks:
            rows = [(*row, str(at % 2) if at else "clicked") for at, row in enumerate(rows)]
        return read("".join(separator.join(row) + "\n" for row in rows), **options)

    return read_column


@pytest.fixture
def read_item_column(read):
    """Load items 0, 1, ... that have one column besides their id."""

    def read_item_column(name, values, **options):
        items = f"item_id,{name}\n" + "".join(f'{at},"{value}"\n' for at, value in enumerate(values))
        return read("user_id,item_id,timestamp\nu,0,1600000000\n", items=items, **options)

    return read_item_column
