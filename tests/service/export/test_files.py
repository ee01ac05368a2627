import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reelrank.errors import ConfigError, DataError
from reelrank.export.files import SCHEMA, read_user_ids, writing


@pytest.mark.parametrize(
    "text",
    [
        "007\n7\né\n",
        "\ufeffuser_id\r\n007\r\n\r\n 7 \r\né\r\n007",
        'email,User_ID\n"a,b",007\nc,7\nd,\ne,é\n',
        "user_id;name\n007;a\n7;b\né;c\n",
        "\n007\n7\né\n",
    ],
)
def test_lists_of_users_as_people_save_them(tmp_path, text):
    (tmp_path / "users.csv").write_bytes(text.encode())
    assert read_user_ids(tmp_path / "users.csv") == ["007", "7", "é"]


def test_a_parquet_list_whose_ids_pandas_made_floats(tmp_path):
    pq.write_table(pa.table({"user_id": [12.0, None, 3.0]}), tmp_path / "users.parquet")
    assert read_user_ids(tmp_path / "users.parquet") == ["12", "3"]


@pytest.mark.parametrize(
    ("content", "problem"),
    [(b"id,name\n1,a\n", "user_id"), ("1\n2".encode("utf-16"), "UTF-8"), (b"1\n2,3\n", "2 cells")],
)
def test_an_unclear_list_is_refused(tmp_path, content, problem):
    (tmp_path / "users.csv").write_bytes(content)
    with pytest.raises(DataError, match=problem):
        read_user_ids(tmp_path / "users.csv")


def test_no_id_becomes_a_formula_and_each_can_be_had_back(tmp_path):
    ids = ["=A1", "+1", "-1", "@x", "\t=1", "\r=1", "'quoted", 'a,"b"\n=c', "007"]
    with writing(tmp_path / "out.csv") as write:
        write(pa.table([ids, [1] * 9, ids, [-0.5] * 9, [0.5] * 9], schema=SCHEMA))
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for column in ("user_id", "item_id"):
        assert [row[column][0] for row in rows] == [*"'" * 7, "a", "0"]
        assert [row[column].removeprefix("'") for row in rows] == ids


@pytest.mark.parametrize(
    ("name", "problem"), [("out.xlsx", "must end in"), ("absent/out.csv", "cannot write")]
)
def test_a_place_that_will_not_do_is_refused_before_any_work(tmp_path, name, problem):
    with pytest.raises(ConfigError, match=problem), writing(tmp_path / name):
        pytest.fail("the work began")
