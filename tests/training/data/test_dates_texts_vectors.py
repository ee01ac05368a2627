import json
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reelrank.errors import DataError
from reelrank.features.schema import Feature
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources

VECTORS = np.random.default_rng(0).normal(size=(30, 4)).round(3)


@pytest.mark.parametrize(
    ("name", "cells", "dates"),
    [
        (
            "x",
            ["2010-01-31", "1813-01-28", "2010", "2010-05"],
            ["2010-01-31", "1813-01-28", "2010-01-01", "2010-05-01"],
        ),
        ("x", ["31/01/2010", "01/02/2010", "unknown"], ["2010-01-31", "2010-02-01", None]),
        ("x", ["31-Jan-2010", "Feb 1, 2010", "31-Jan-55"], ["2010-01-31", "2010-02-01", "1955-01-31"]),
        ("x", ["2010-01-31 10:05:00+01:00"], ["2010-01-31T09:05:00Z"]),
        ("released", [40209], ["2010-01-31"]),
        ("release_date", [20100131], ["2010-01-31"]),
        ("created_at", [1264896000, 1264896000000], ["2010-01-31"] * 2),
    ],
)
def test_dates_as_files_spell_them(read_item_column, name, cells, dates):
    dataset = read_item_column(name, cells)
    assert dataset.schema.features == (Feature(name, "item", "date"),)
    assert dataset.items[f"item.{name}"].to_pylist() == dates


def test_an_ambiguous_date_asks_for_its_format(read_item_column):
    with pytest.raises(DataError, match=r"column 'x', row 2: '01/02/2010' is ambiguous.*date_format"):
        read_item_column("x", ["01/02/2010"])
    dataset = read_item_column("x", ["01/02/2010"], date_format="%d/%m/%Y")
    assert dataset.items["item.x"].to_pylist() == ["2010-02-01"]
    assert dataset.interactions["timestamp"].to_pylist() == [1.6e9]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("about", [f"The tale of {n} cats | and a dog, told at length" for n in range(30)], "text"),
        ("description", ["Red mug", "Blue mug"], "text"),
        ("season", ["2010-11", "2011-12"], "categorical"),
        ("firmware", ["1.2.10", "1.3.11"], "categorical"),
        ("maker", [20100131, 20100131], "categorical"),
        ("x", VECTORS.tolist(), "vector"),
        ("x", list(VECTORS), "vector"),
        ("embedding", [[1, 0], [0, 1]], "vector"),
        ("sizes", ["8.5|9|9.5|10", "9|9.5|10|10.5"], "list"),
    ],
)
def test_inference(read_item_column, name, cells, kind):
    assert [feature.kind for feature in read_item_column(name, cells).schema.features] == [kind]


def test_a_title_can_also_be_a_text(read_item_column):
    items = read_item_column("title", ["Toy Story"], item={"title": "text"}).items
    assert items.to_pylist() == [{"item_id": "0", "title": "Toy Story", "item.title": "Toy Story"}]


def saved(folder, suffix, **columns):
    table, path = pa.table({"item_id": range(30), **columns}), folder / f"items.{suffix}"
    if suffix == "parquet":
        pq.write_table(table, path)
    else:
        path.write_text("\n".join(map(json.dumps, table.to_pylist())))
    (folder / "log.csv").write_text("user_id,item_id\nu,0\n")
    return Sources(str(folder / "log.csv"), str(path))


def test_typed_parquet_columns(tmp_path):
    sources = saved(
        tmp_path,
        "parquet",
        a=[date(2010, 1, 31)] * 30,
        b=[datetime(2010, 1, 31, 10, 5)] * 30,
        c=pa.array(VECTORS.tolist(), pa.list_(pa.float32(), 4)),
    )
    dataset = load(sources)
    assert [(f.kind, f.length) for f in dataset.schema.features] == [("date", 0), ("date", 0), ("vector", 4)]
    *_, day, moment, vector = dataset.items.to_pylist()[0].values()
    assert (day, moment, vector) == ("2010-01-31", "2010-01-31T10:05:00Z", pytest.approx(VECTORS[0]))


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
@pytest.mark.parametrize(
    ("bad", "problem"), [([0.5, 1.5], "must have 4 numbers"), ([0.5, 1, 2, float("nan")], "finite numbers")]
)
def test_a_faulty_vector_is_named_by_its_row(tmp_path, suffix, bad, problem):
    with pytest.raises(DataError, match=f"column 'x', record 30: .*{problem}"):
        load(saved(tmp_path, suffix, x=[*VECTORS[:29].tolist(), bad]))
