import shutil

import pytest

from reelrank.errors import DataError
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources

TITLES = ['"Café": A Tale, The (1995)', "1984 (Remake) (2001)"]
LAYOUTS = {
    "100k": {
        "u.data": "1\t1\t5\t900000000\n2\t2\t3\t900000001\n",
        "u.item": f"1|{TITLES[0]}|01-Jan-1995||url|0|1|0|0|0|1{'|0' * 13}\n2|{TITLES[1]}|||{'|0' * 19}\n",
        "u.user": "1|25|F|10|02460\n2|35|M|4|T8H1N\n",
    },
    "1m": {
        "ratings.dat": "1::1::5::900000000\n2::2::3::900000001\n",
        "movies.dat": f"1::{TITLES[0]}::Comedy|Action\n2::{TITLES[1]}::(no genres listed)\n",
        "users.dat": "1::F::25::10::02460\n2::M::35::4::T8H1N\n",
    },
    "csv": {
        "ratings.csv": "userId,movieId,rating,timestamp\n1,1,5.0,900000000\n2,2,3.0,900000001\n",
        "movies.csv": 'movieId,title,genres\n1,"""Café"": A Tale, The (1995)",Action|Comedy\n'
        f"2,{TITLES[1]},(no genres listed)\n",
        "tags.csv": "userId,movieId,tag,timestamp\n",
    },
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(write, tmp_path, layout, zipped):
    for name, text in LAYOUTS[layout].items():
        write(f"set/ml/{name}", text.encode("utf-8" if layout == "csv" else "latin-1"))
        write(f"set/__MACOSX/ml/{name}", "junk")
    location = (
        shutil.make_archive(tmp_path / "ml", "zip", tmp_path / "set") if zipped else tmp_path / "set/ml"
    )
    dataset = load(Sources(str(location)))
    assert dataset.notes == ()
    assert dataset.interactions["clicked"].to_pylist() == [True, False]
    assert dataset.interactions["timestamp"].to_pylist() == [9e8, 9e8 + 1]
    assert dataset.items.to_pydict() == {
        "item_id": ["1", "2"],
        "title": TITLES,
        "item.year": [1995, 2001],
        "item.genres": [["Action", "Comedy"], None],
    }
    features = {"user.age": 25, "user.gender": "F", "user.occupation": "10", "user.zip": "02460"}
    assert dataset.users.to_pylist()[0] == {"user_id": "1", **({} if layout == "csv" else features)}


def test_an_items_file_replaces_the_folders(write, tmp_path):
    for name, text in LAYOUTS["1m"].items():
        write(f"ml/{name}", text)
    dataset = load(Sources(str(tmp_path / "ml"), write("mine.csv", "item_id,title\n1,A\n2,B\n")))
    assert dataset.items.to_pydict() == {"item_id": ["1", "2"], "title": ["A", "B"]}


def test_folders_that_hold_no_one_data_set(write, tmp_path):
    with pytest.raises(DataError, match="absent: no such file"):
        load(Sources(str(tmp_path / "absent")))
    write("a.csv", "user_id,item_id\n1,2\n")
    write("b.csv", "item_id,title\n2,Two\n")
    with pytest.raises(
        DataError, match=r"b.csv: has no column 'user_id', so it is no part of the same table"
    ):
        load(Sources(str(tmp_path)))
    write("one/u.data", "")
    write("two/ratings.csv", "")
    with pytest.raises(DataError, match="more than one data set"):
        load(Sources(str(tmp_path)))
