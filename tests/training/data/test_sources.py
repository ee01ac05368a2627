"""A log as it is kept: in several files, folders and partitions."""

import gzip

import pytest

from reelrank.errors import DataError
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources
from tests.training.data.test_forms import parquet


def users(location, **options):
    return load(Sources(location, **options)).interactions["user_id"].to_pylist()


def test_several_files_a_glob_and_a_folder(write, tmp_path):
    first = write("logs/1.csv", "user_id,item_id\n1,a\n")
    second = write("logs/2.csv.gz", gzip.compress(b"Item ID;User ID\nb;2\n"))
    write("logs/README.md", "About")
    assert users((second, first, first)) == ["2", "1"]
    assert (
        users(f"{tmp_path}/logs/*.csv*")
        == users(f"{tmp_path}/l*")
        == users(f"{tmp_path}/logs/")
        == ["1", "2"]
    )
    write("logs/3.jsonl", '{"user_id": 3, "item_id": "a"}')
    assert users(f"{tmp_path}/logs", items=write("logs/items.csv", "item_id\na\n")) == ["1", "2", "3"]
    with pytest.raises(DataError, match="no such file"):
        users(f"{tmp_path}/logs/*.tsv")


def test_a_warehouses_export_is_one_table(write, tmp_path):
    write("out/shop=a%20b/part-0.snappy.parquet", parquet({"user_id": [1], "item_id": [1]}))
    write("out/shop=c/000000_0", parquet({"user_id": ["007"], "item_id": [2], "device": ["phone"]}))
    for name in ("_SUCCESS", "shop=c/.000000_0.crc", "_temporary/0/part-9.parquet", "manifest"):
        write(f"out/{name}", "junk")
    write("out/shop=c/part-1.parquet", "")
    rows = load(Sources(f"{tmp_path}/out")).interactions
    assert rows.select(["user_id", "context.shop", "context.device"]).to_pydict() == {
        "user_id": ["1", "007"],
        "context.shop": ["a b", "c"],
        "context.device": [None, "phone"],
    }


def test_a_faulty_row_is_named_with_its_file(write, tmp_path):
    write("a.csv", "user_id,item_id,rating\n1,a,5\n")
    write("b.csv", "user_id,item_id,rating\n\n1,b,1\n1,c,good\n")
    with pytest.raises(DataError, match=r"b\.csv row 4: 'good' is not a number"):
        users(str(tmp_path))


@pytest.mark.parametrize(
    ("other", "message"), [("test.csv", "training and test files"), ("_delta_log/0.json", "Delta table")]
)
def test_folders_whose_files_must_not_be_joined(write, tmp_path, other, message):
    write("train.csv", "user_id,item_id\n1,a\n")
    write(other, "user_id,item_id\n1,a\n")
    with pytest.raises(DataError, match=message):
        users(str(tmp_path))
