import io
import json

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rich.console import Console

from reelrank.errors import DataError
from reelrank.features.schema import Feature
from reelrank_training.data.sources import DataConfig, Sources
from reelrank_training.data.summary import schema_table

RNG = np.random.default_rng(0)
ROWS = 2000
SKEWED = RNG.zipf(1.5, ROWS) % 300
LOG = "user_id,item_id,rating,country\n1,b,5,NO\n2,a,1,SE\n"


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("weather", RNG.integers(5060, 5069, ROWS), "categorical"),
        ("city", RNG.integers(0, 200, ROWS), "categorical"),
        ("town", SKEWED + 5000, "categorical"),
        ("C14", RNG.integers(0, 2**31, 300)[SKEWED], "categorical"),
        ("price_band", [1, 2, 3], "categorical"),
        ("size", [1, 2, 3], "categorical"),
        ("zip", [*range(10_000, 10_100), "98107-2117"], "categorical"),
        ("os_version", [10.1, 10.2], "categorical"),
        ("age", ["18-24", "25-34"], "categorical"),
        ("age", [20, 30, "NA"], "numeric"),
        ("releaseYear", [1995, 1996], "numeric"),
        ("view_count", range(100), "numeric"),
        ("size", range(100), "numeric"),
        ("x", [0.5, 2], "numeric"),
        ("I3", RNG.lognormal(2, 1.5, ROWS).astype(int), "numeric"),
        ("moods", ["a|b", "c"], "list"),
        ("genres", ["Drama", "Drama"], "list"),
        ("row", range(100), None),
        ("request_id", [1, 1, 2, 2], None),
        ("link", [f"https://shop.example/{n}" for n in range(100)], None),
        ("review", [f"I have seen this film {n % 70} times now" for n in range(100)], None),
        ("nothing", ["", ""], None),
    ],
)
def test_inference(read_column, name, values, kind):
    dataset = read_column(name, values, clicks=True)
    assert dataset.schema.features == ((Feature(name, "context", kind),) if kind else ())
    assert any("left out" in note for note in dataset.notes) == (kind is None)


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("categorical", [" a ", "TRUE", "007", "NA", "\u00a0", "1.0", None]),
        ("categorical", [1.0, 2.5, 1e15, None]),
        ("categorical", [True, False]),
        ("numeric", ["1", " 2.50", "-1e3", "+4", ".5", ""]),
        ("numeric", [0.1, 1e-7, 1e300, 3.0]),
        ("list", ["b|a|b", " True | é|z", "|", "one", None]),
        ("list", [["b", "a|c", " b", ""], [], None]),
        ("list", [[10, 9], [1]]),
    ],
)
def test_values_are_those_that_the_service_parses(read, form, kind, values):
    table = pa.table({"user_id": ["u"] * len(values), "item_id": ["i"] * len(values), "x": values})
    if form == "csv":
        cells = ["|".join(map(str, v)) if isinstance(v, list) else v for v in values]
        values = ["" if cell is None else str(cell) for cell in cells]
        content = "user_id,item_id,x\n" + "".join(f"u,i,{value}\n" for value in values)
    elif form == "jsonl":
        content = "\n".join(map(json.dumps, table.to_pylist()))
    else:
        pq.write_table(table, buffer := io.BytesIO())
        content = buffer.getvalue()
    column = read(content, f"log.{form}", context={"x": kind}).interactions["context.x"]
    assert column.to_pylist() == [Feature("x", "context", kind).parse(value) for value in values]


def test_a_stray_word_among_numbers_is_counted(read_column):
    dataset = read_column("price", [*range(9), "ask"], clicks=True)
    assert dataset.interactions["context.price"].to_pylist() == [*range(9), None]
    assert "no number in 1 cell, read as missing (first: row 11: 'ask')" in "".join(dataset.notes)
    with pytest.raises(DataError, match="column 'x', row 2: 'a' is not a number"):
        read_column("x", "ab", context={"x": "numeric"})


def test_side_tables_cover_both_files_in_order(read):
    items = "item_id,title,year\nc,Old,1\nb,Bee,1990\nc,Sea,2000\nTotal,,3991\n"
    dataset = read(LOG, items=items, users="User ID,country\n2,DE\n10,FR\n1,\n")
    assert dataset.items.to_pydict() == {
        "item_id": ["a", "b", "c"],
        "title": ["a", "Bee", "Sea"],
        "item.year": [None, 1990, 2000],
    }
    assert dataset.users.to_pydict() == {"user_id": ["1", "10", "2"], "user.country": [None, "FR", "DE"]}
    assert "skipped 1 row whose 'item_id' comes again" in dataset.notes[1]
    assert "lacks 1 of the log's 2 items" in dataset.notes[2]


def test_a_side_table_with_other_ids(read):
    with pytest.raises(DataError, match=r"users.csv, column 'user_id': none .* has '1', .* has '001'"):
        read(LOG, users="user_id,age\n001,20\n")


def test_titles_in_the_log_are_for_display(read):
    dataset = read("user_id,item_id,title\n1,a,\n2,a,Alien\n2,b,\n")
    assert dataset.items["title"].to_pylist() == ["Alien", "b"]
    assert dataset.schema.features == ()


def test_the_config_names_columns_and_kinds(read):
    dataset = read(
        "who,what,bought,hour,noise\n1,a,1,9,x\n1,b,0,10,y\n",
        items="what,label\na,Alien\n",
        columns={"user_id": "who", "item_id": "what", "clicked": "bought", "title": "label"},
        context={"Hour": "numeric", "noise": "ignore"},
    )
    assert dataset.schema.features == (Feature("hour", "context", "numeric"),)
    assert dataset.interactions["clicked"].to_pylist() == [True, False]
    assert dataset.items["title"].to_pylist() == ["Alien", "b"]


def test_config_mistakes_list_the_choices(read):
    with pytest.raises(DataError, match=r"names 'county'.*the feature columns are: country"):
        read(LOG, context={"county": "ignore"})
    with pytest.raises(msgspec.ValidationError, match="'list', 'numeric', 'text', 'vector', 'ignore'"):
        msgspec.convert({"item": {"year": "number"}}, DataConfig)


def test_sources_round_trip():
    sources = Sources("a", "b", None, 7.0, DataConfig(item={"year": "ignore"}, decimal=","))
    assert msgspec.json.decode(msgspec.json.encode(sources), type=Sources) == sources


def test_a_given_schema_decides_everything(read):
    log = "user_id,item_id,rating,x,y\n1,a,9,p,1\n2,a,1,q,2\n"
    kinds = dict.fromkeys("xy", "categorical")
    schema = read(log, items="item_id,genres\na,Drama\n", threshold=8, context=kinds).schema
    dataset = read("user_id,item_id,timestamp,rating,X,new\n3,b,5,7,0.5,z\n", schema=schema)
    assert dataset.schema == schema
    assert dataset.interactions.to_pylist() == [
        {"user_id": "3", "item_id": "b", "rating": 7, "clicked": False, "context.x": "0.5", "context.y": None}
    ]
    assert dataset.items.to_pylist() == [{"item_id": "b", "title": "b", "item.genres": None}]
    assert "has no column 'y'" in dataset.notes[0]
    with pytest.raises(DataError, match="no column 'rating', which the model was fitted with"):
        read("user_id,item_id\n1,a\n", schema=schema)


def test_the_summary_shows_kinds_and_values_as_they_are(read):
    dataset = read(LOG.replace("NO", "[/b]"), items="item_id,year,genres\na,1990,x|y\nb,2000,\n")
    console = Console(width=120, file=io.StringIO())
    console.print(schema_table(dataset))
    shown = console.file.getvalue()
    for expected in ("2 interactions", "item.year", "1990 to 2000", "2: x, y", "[/b]", "50.0% are clicks"):
        assert expected in shown
