"""However a table was saved, it gives the clean file's result."""

import gzip
import io
import json
import zipfile
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reelrank.errors import DataError

CLEAN = """user_id,item_id,rating,timestamp,place,price
007,NA,4.5,1600000000,Café,1250.5
7,b,2,1600000060,NA,3
8,b,3.5,1600000120,Café,
"""
HEADER, BODY = CLEAN.split("\n", 1)
COLUMNS = {
    "user_id": ["007", "7", "8"],
    "item_id": ["NA", "b", "b"],
    "timestamp": [1600000000.0, 1600000060.0, 1600000120.0],
    "rating": [4.5, 2.0, 3.5],
    "clicked": [True, False, False],
    "context.place": ["Café", "NA", "Café"],
    "context.price": [1250.5, 3.0, None],
}
KINDS = {"place": "categorical", "price": "numeric"}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "camel case": CLEAN.replace("user_id,item_id", "userId,movieId"),
    "words": CLEAN.replace("user_id,item_id,rating", "User ID, Item ID ,RATING"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1250", "1.250"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,,,,\n"),
    "title rows": "Ratings, March\nUser,Ann\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "spaces": CLEAN.replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "padded quotes": "".join('"' + line.replace(",", '" ,  "') + '" \n' for line in CLEAN.splitlines()),
    "totals": CLEAN + "Total,,10,,,\n",
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
}


@pytest.fixture
def read(read):
    """Also takes in the columns `place` and `price`, where the log has them."""

    def with_context(log, name="log.csv", **options):
        uses = read(log, name, **options).uses
        context = {use.name: KINDS[use.name] for use in uses if use.name in KINDS}
        return read(log, name, **{"context": context} | options)

    return with_context


def parquet(columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(read, form):
    assert read(FORMS[form]).interactions.to_pydict() == COLUMNS


def test_compressed(read):
    assert read(gzip.compress(CLEAN.encode()), "log.CSV.gz").interactions.to_pydict() == COLUMNS
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("export/log.csv", CLEAN)
    assert read(buffer.getvalue(), "log [2].zip").interactions.to_pydict() == COLUMNS


def test_parquet_and_json_lines(read):
    columns = {name.removeprefix("context."): values for name, values in COLUMNS.items() if name != "clicked"}
    lines = "\n\n".join(map(json.dumps, pa.table(columns).to_pylist()))
    array = json.dumps(pa.table(columns).to_pylist(), indent=2)
    assert read(array, "log.json").interactions.to_pydict() == COLUMNS
    assert read(lines, "log.jsonl").interactions.to_pydict() == COLUMNS
    assert read(parquet(columns), "log.parquet").interactions.to_pydict() == COLUMNS


def test_numeric_ids_are_their_decimal_strings(read):
    lines = '{"user_id": 12.0, "item_id": 123456789012345678901}\n{"user_id": "007", "item_id": 1e3}'
    rows = read(lines, "log.jsonl").interactions
    assert rows["user_id"].to_pylist() == ["12", "007"]
    assert rows["item_id"].to_pylist() == ["123456789012345678901", "1000"]
    columns = {"user_id": [1e15, 2.0, float("nan")], "item_id": [Decimal("10.00")] * 3}
    rows = read(parquet(columns), "log.parquet").interactions
    assert rows["user_id"].to_pylist() == ["1000000000000000", "2"]
    assert rows["item_id"].to_pylist() == ["10", "10"]


def test_parquet_types(read):
    columns = {
        "user_id": pa.array(["u"]).dictionary_encode(),
        "item_id": [2**62 + 1],
        "timestamp": [datetime(2020, 9, 13, 14, 26, 40, tzinfo=ZoneInfo("Europe/Berlin"))],
        "extra": [{"a": 1}],
    }
    dataset = read(parquet(columns), "log.parquet")
    assert dataset.interactions.to_pylist() == [
        {"user_id": "u", "item_id": str(2**62 + 1), "timestamp": 1.6e9, "rating": None, "clicked": True}
    ]
    assert "left out column 'extra'" in dataset.notes[0]


@pytest.mark.parametrize(
    ("items", "title"),
    [
        ('item_id,title\nb,"Heat: The ""Cut"", Part 2"\n', 'Heat: The "Cut", Part 2'),
        ('item_id\ttitle\nb\t"Crocodile" Dundee\n', '"Crocodile" Dundee'),
        ('item_id,title\nb,The 12" Single\n', 'The 12" Single'),
        ("id,name\nb,NA\n", "NA"),
        ("item_id,title\nb,\n", "b"),
    ],
)
def test_titles_survive(read, items, title):
    assert read(CLEAN, items=items).items.to_pydict() == {"item_id": ["NA", "b"], "title": ["NA", title]}


def test_an_accent_far_into_a_windows_file(read):
    log = "user_id,item_id\n" + "1,a\n" * 50_000 + "2,Misérables\n"
    assert read(log.encode("cp1252")).items["item_id"].to_pylist() == ["Misérables", "a"]


def test_an_open_quote_does_not_swallow_later_rows(read):
    with pytest.raises(DataError, match="row 302: a quote is not closed"):
        read("user_id,item_id\n" + "1,a\n" * 300 + '2,"b\n' + "1,a\n" * 300)


def test_a_few_overlong_rows_are_skipped_however_long(read):
    dataset = read("user_id,item_id\n" + "1,a\n" * 300 + "2,b,c\n" + "2" + ",b" * 40)
    assert len(dataset.interactions) == 300
    assert "skipped 2 rows with more cells" in dataset.notes[0]


def test_every_skipped_row_is_counted(read):
    odd = f"\n{HEADER}\n,b,1,1600000000,x,1\n9,b,,1600000000,x,1\n9,b,1,,x,1\n9,b,1,1600000000,x,y,1\nEnd\n"
    dataset = read("Export\n" + CLEAN + odd + BODY * 50)
    assert len(dataset.interactions) == 153
    assert [note.split("log.csv: skipped 1 row ")[1] for note in dataset.notes if ": skipped" in note] == [
        "above the header",
        "with no values (first: row 6)",
        "repeating the header (first: row 7)",
        "with no separator (first: row 12)",
        "with more cells than the header, as from a separator without quotes (first: row 11)",
        "with no 'user_id' (first: row 8)",
        "with no 'rating' (first: row 9)",
        "with no 'timestamp' (first: row 10)",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", "", "log.csv: is empty"),
        ("log.csv", HEADER, "log.csv: is empty"),
        ("log.jsonl", "", "log.jsonl: is empty"),
        ("log.csv", "user_id,thing\n1,2\n", "no column 'item_id'; it has 'user_id', 'thing'"),
        ("log.csv", "1,2,3\n4,5,6\n", "no column 'user_id'"),
        ("log.csv", "user_id,item_id,a,a\n1,2,3,4\n", "2 columns named 'a'"),
        ("log.csv", "user_id,item_id\n1,2\n\n3,4,5\n", "log.csv, row 4: has more cells"),
        ("log.csv", 'user_id,item_id\n1,"2\n3,4\n', "log.csv, row 2: a quote is not closed"),
        ("log.csv", "user_id,item_id\n1,\n", "column 'item_id': no usable row"),
        ("log.csv", f"user_id,item_id\n1,{'x' * 257}\n", "column 'item_id', row 2: .* 256 characters"),
        ("log.csv", 'user_id,item_id,price\n1,2,"1,250"\n', "column 'price', row 2: .*set decimal"),
        ("log.jsonl", '{"user_id": 1, "item_id": 2}\n{"user_id": \n', "log.jsonl, record 2: is not valid"),
        ("log.jsonl", '{"user_id": [2, 3], "item_id": 1}', "column 'user_id', record 1: .*is a list"),
        ("log.parquet", "text", "log.parquet: is not a readable Parquet"),
        ("log.csv.gz", gzip.compress(CLEAN.encode())[:-9], "log.csv.gz: cannot be read"),
        ("ratings.dat", "1,2,5,900000000\n", "row 1: no row has the separator '::'"),
        ("log.zip", "text", "log.zip: cannot be opened"),
        ("log.xlsx", "PK", "log.xlsx: cannot be read as a workbook"),
    ],
)
def test_unusable_files(read, name, content, message):
    with pytest.raises(DataError, match=message):
        read(content, name)


def test_the_file_or_the_config_settles_the_decimal_mark(read):
    log = "user_id;item_id;price;other\n1;2;1.250;{}\n"
    assert read(log.format("2,5")).interactions["context.price"].to_pylist() == [1250]
    assert read(log.format("2.5")).interactions["context.price"].to_pylist() == [1.25]
    assert read(log.format("2"), decimal=",").interactions["context.price"].to_pylist() == [1250]


def test_whole_numbers_that_pandas_wrote_with_a_point_are_whole(read):
    dataset = read(
        "user_id,item_id,brand_id\n1.0,1.0,3.0\n,2.5,\n20.0,2.5,4.0\n", context={"brand_id": "categorical"}
    )
    rows = dataset.interactions.select(["user_id", "item_id", "context.brand_id"]).to_pylist()
    assert [list(row.values()) for row in rows] == [["1", "1.0", "3"], ["20", "2.5", "4"]]


def test_a_cell_that_spells_a_column_name_is_no_header(read):
    dataset = read(
        ",user_id,item_id,kind\n0,u,a,video\n1,u,b,book\n", items=",item_id,type\n0,a,movie\n1,b,book\n"
    )
    assert dataset.interactions["item_id"].to_pylist() == dataset.items["item_id"].to_pylist() == ["a", "b"]


@pytest.mark.parametrize(("keys", "filled"), [(28, 1), (251, 251)])
def test_json_lines_with_sparse_or_many_keys(read, keys, filled):
    records = (
        {"user_id": row, "item_id": 1} | {f"k{(row + key) % keys}": 1 for key in range(filled)}
        for row in range(56)
    )
    dataset = read("\n".join(map(json.dumps, records)), "log.jsonl")
    assert (len(dataset.interactions), len(dataset.uses)) == (56, keys + 2)
