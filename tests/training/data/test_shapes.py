"""Logs and catalogues in the shapes that people publish give the right meaning, or ask."""

import random
import tomllib
from datetime import UTC, datetime

import msgspec
import pyarrow as pa
import pytest
from msgspec.structs import replace

from reelrank.errors import DataError
from reelrank.features.schema import Feature, Schema
from reelrank_training.data.load import load
from reelrank_training.data.sources import DataConfig, Sources
from reelrank_training.data.summary import equal_config
from tests.training.data.test_forms import parquet

ROWS = 200
RNG = random.Random(0)
USERS, ITEMS = ([RNG.randrange(10, 30) for _ in range(ROWS)] for _ in range(2))
STARS = [RNG.randint(1, 5) for _ in range(ROWS)]
TIMES = [1767225600 + 9000 * row for row in range(ROWS)]


def table(separator=",", header=True, **columns):
    rows = [columns] * header + list(zip(*columns.values(), strict=True))
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def log(**columns):
    return table(user_id=USERS, item_id=ITEMS, **columns)


def any_of(*values):
    return [RNG.choice(values) for _ in range(ROWS)]


def spelt(form):
    return [datetime.fromtimestamp(time, UTC).strftime(form) for time in TIMES]


def remedies(read, *arguments, **options):
    """The message, and the tables of each config that it offers."""
    with pytest.raises(DataError) as raised:
        read(*arguments, **options)
    message = str(raised.value)
    blocks = [tomllib.loads(block)["data"] for block in message.split("\n\n") if block.startswith("[data")]
    return message, blocks


@pytest.mark.parametrize(
    "name", ["Book-Rating", "userRating", "BOOKRATING", "review_stars", "label", "rating:float"]
)
def test_a_rating_under_another_name(read, name):
    dataset = read(log(**{name: STARS}))
    assert dataset.interactions["rating"].to_pylist() == STARS
    assert dataset.schema.features == ()
    later = read(table(user_id=[1], item_id=[2], **{name: [1]}), schema=dataset.schema)
    assert later.interactions["clicked"].to_pylist() == [False]


@pytest.mark.parametrize(
    ("name", "values", "feedback"),
    [
        ("overall", STARS, "rating"),
        ("Bewertung", STARS, "rating"),
        ("nota", [row % 6 * 2 for row in range(ROWS)], "rating"),
        ("score", [row / 40 for row in range(ROWS)], "rating"),
        ("value", STARS, "rating"),
        ("bought", any_of(0, 1), "click"),
        ("clk", any_of(0, 1), "click"),
        ("thumbs", any_of("up", "down"), "click"),
    ],
)
def test_a_column_that_may_be_the_outcome_asks(read, name, values, feedback):
    _, (as_label, as_feature) = remedies(read, log(**{name: values}))
    threshold = 4 if feedback == "rating" else None
    assert read(log(**{name: values}), threshold=threshold, **as_label).schema.feedback == feedback
    assert [feature.name for feature in read(log(**{name: values}), **as_feature).schema.features] == [name]


def test_plays_are_an_amount_and_an_items_average_is_no_rating(read):
    plays = any_of(1, 9, 40)
    dataset = read(log(play_count=plays, movie_rating=[item / 10 for item in ITEMS]))
    assert (dataset.schema.feedback, dataset.schema.features) == ("positive", ())
    assert dataset.interactions["value"].to_pylist() == plays


@pytest.mark.parametrize("name", ["EVENT_TYPE", "event", "type", "what"])
def test_the_type_of_event(read, name):
    types = any_of("view", "cart", "purchase")
    dataset = read(log(**{name: types}))
    assert dataset.interactions["type"].to_pylist() == types
    assert dataset.schema.features == ()


@pytest.mark.parametrize(
    ("values", "is_type"),
    [
        (["view_item", "add_to_cart", "purchase"], True),
        (["Viewed Product", "Added to Cart", "Placed Order"], True),
        (["list_view", "grid_view", "cart_page"], False),
        (["Google Play", "Apple Watch", "Web"], False),
    ],
)
def test_types_of_several_words(read, values, is_type):
    assert ("type" in read(log(x=(values * ROWS)[:ROWS])).schema.columns) == is_type


def test_the_roles_of_an_event_by_name_or_by_config(read):
    cells = [any_of("007", "C12"), any_of(1.5, 20), any_of(1, 2, 3)]
    named = read(log(**dict(zip(["InvoiceNo", "EVENT_VALUE", "Position"], cells, strict=True))))
    columns = {"order_id": "a", "value": "b", "position": "c"}
    declared = read(log(**dict(zip("abc", cells, strict=True))), columns=columns)
    for dataset in (named, declared):
        assert dataset.interactions.select(columns).to_pydict() == dict(zip(columns, cells, strict=True))
        assert dataset.schema.features == ()


def test_such_names_with_other_values_are_features(read):
    kinds = ["book" if item % 2 else "film" for item in ITEMS]
    dataset = read(log(clicked=[0, 1] * 100, type=kinds, position=any_of("top", "side")))
    assert [feature.name for feature in dataset.schema.features] == ["type", "position"]


def test_an_earlier_versions_schema_keeps_its_features(read):
    features = Feature("event_type", "context", "categorical"), Feature("genres", "item", "list")
    content, items = log(event_type=["view"] * ROWS, order_id=USERS), 'item_id,genres\n10,"a, b"\n'
    dataset = read(content, items=items, schema=Schema(features, "positive", False))
    assert dataset.interactions.column_names[2:] == ["rating", "clicked", "context.event_type"]
    assert dataset.items["item.genres"][0].as_py() == ["a, b"]


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("course_code", "course_code"),
        ("course", "id"),
        ("game_id", "appid"),
        ("artist", None),
        ("anime_id", None),
    ],
)
def test_an_id_named_for_the_thing(read, name, key):
    items = key and table(**{key: range(10, 30)}, title=[f"T{n}" for n in range(10, 30)])
    dataset = read(table(user_id=USERS, **{name: ITEMS}, rating=STARS), items=items)
    assert dataset.interactions["item_id"].to_pylist() == list(map(str, ITEMS))
    assert dataset.items["title"][0].as_py() == ("T10" if key else "10")


def test_both_ids_named_for_their_things(read):
    content = table(review_id=range(ROWS), personId=USERS, business_id=ITEMS)
    items = table(Ranked=range(29, 9, -1), MAL_ID=range(10, 30), title=[f"T{n}" for n in range(10, 30)])
    assert read(content).interactions == read(log()).interactions
    assert read(content, items=items).items["title"][0].as_py() == "T10"


@pytest.mark.parametrize(
    "cells",
    [
        ["Action / Sci Fi", "Sci Fi / Drama", "Drama"],
        ["Action, Sci Fi", "Sci Fi, Drama", "Drama"],
        ["Action;Sci Fi", "Sci Fi;Drama", "Drama"],
        ["['Action', 'Sci Fi']", "['Sci Fi' 'Drama']", "('Drama',)"],
        ['[""Action"",""Sci Fi""]', '{""Sci Fi"",Drama}', "[Drama]"],
        ["[{'id': 1, 'name': 'Action'}, {'id': 2, 'name': 'Sci Fi'}]", "[Drama, Sci Fi]", "['Drama']"],
    ],
)
def test_a_list_however_it_was_written(read_item_column, cells):
    dataset = read_item_column("mood", cells)
    assert dataset.items["item.mood"].to_pylist() == [["Action", "Sci Fi"], ["Drama", "Sci Fi"], ["Drama"]]
    assert dataset.schema.parse("item", {"mood": cells[0].replace('""', '"')}) == {
        "mood": ["Action", "Sci Fi"]
    }


@pytest.mark.parametrize(
    "cells",
    [
        ["Austen, Jane", "Eyre, Jane", "Austen, Cassandra"],
        ["Austin, Texas, USA", "Dallas, Texas, USA", "Reno, Nevada, USA"],
        ["Acme, Inc.", "Bolt, Inc.", "Acme"],
    ],
)
def test_a_comma_in_a_name_or_an_address_makes_no_list(read_item_column, cells):
    assert read_item_column("x", cells).items["item.x"].to_pylist() == cells


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("episodes", [1, 12, "Unknown"], [1, 12, None]),
        ("bedrooms", [1, 2, 3], [1, 2, 3]),
        ("wattage", [40, 60, 100], [40, 60, 100]),
        ("vintage", [2019, 2020], [2019, 2020]),
        ("price", ["$5", "$1,200.50"], [5, 1200.5]),
        ("runtime", ["90 min", "120 min"], [90, 120]),
        ("duration", ["90 min", "2 h"], ["90 min", "2 h"]),
        ("brand", [17, 230, 512], ["17", "230", "512"]),
        ("x", [1, 2, 3], ["1", "2", "3"]),
    ],
)
def test_an_items_amounts(read_item_column, name, cells, values):
    assert read_item_column(name, cells).items[f"item.{name}"].to_pylist() == values


@pytest.mark.parametrize("form", ["%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d%H%M%S000", "%Y%m%d_%H%M"])
def test_digits_that_spell_a_time(read, form):
    assert read(log(timestamp=spelt(form))).interactions["timestamp"].to_pylist() == TIMES


@pytest.mark.parametrize("form", ["%y%m%d%H%M", "%y%m%d%H%M%S", "%d%m%Y%H%M"])
def test_digits_that_may_spell_a_time_ask(read, form):
    _, (as_dates, _) = remedies(read, log(timestamp=spelt(form)))
    assert read(log(timestamp=spelt(form)), **as_dates).interactions["timestamp"].to_pylist() == TIMES


def test_the_time_under_another_name(read):
    dataset = read(log(InvoiceDate=spelt("%Y-%m-%d %H:%M"), joined=[f"2020-01-{user}" for user in USERS]))
    assert dataset.interactions["timestamp"].to_pylist() == TIMES


def test_a_fit_does_not_go_on_with_a_fraction_of_the_rows(read):
    content = log(timestamp=[time if row % 5 == 0 else "" for row, time in enumerate(TIMES)])
    message, (skipping, no_role, no_feature) = remedies(read, content)
    assert "only 40 of 200 rows" in message
    assert len(read(content, **no_role, **no_feature).interactions) == ROWS
    dataset = read(content, **skipping)
    assert len(dataset.interactions) == 40
    assert dataset.notes[0].startswith("warning")
    assert len(read(content, schema=dataset.schema).interactions) == 40


def test_a_variants_row_wipes_out_nothing(read):
    items = read(log(), items="item_id,title,size\n10,Shirt,S\n11,Cap,\n10,,L\n").items
    assert [list(row.values()) for row in items.to_pylist()[:2]] == [
        ["10", "Shirt", "L"],
        ["11", "Cap", None],
    ]


def test_ids_that_were_rounded(read):
    for ids in (pa.array([2.0**24 + 2], pa.float32()), [2.0**53 + 2], ["1.23457E+11"], [f"{2**60}.0"]):
        with pytest.raises(DataError, match="precision was lost"):
            read(parquet({"user_id": ids, "item_id": [1]}), "log.parquet")
    exact = parquet({"user_id": pa.array([2.0**24], pa.float32()), "item_id": [1]})
    assert read(exact, "log.parquet").interactions["user_id"].to_pylist() == ["16777216"]


def test_ids_that_one_part_rounded(write, tmp_path):
    write("log/0.parquet", parquet({"user_id": [2**24 + 1], "item_id": [1]}))
    write("log/1.parquet", parquet({"user_id": pa.array([7, 2.0**25], pa.float32()), "item_id": [1, 1]}))
    with pytest.raises(DataError, match=r"1\.parquet record 2: .* precision was lost .*\(1 such row\)"):
        load(Sources(str(tmp_path / "log")))


def test_a_warehouses_json_parts_without_a_suffix(write, tmp_path):
    for name in ("training/0000", "training/latest"):
        write(f"log/{name}", '{"user_id": 1, "item_id": 2}\n')
    assert load(Sources(str(tmp_path / "log"))).interactions["item_id"].to_pylist() == ["2", "2"]


def test_columns_that_spaces_separate(read):
    assert read(log(rating=STARS).replace(",", " ")).interactions == read(log(rating=STARS)).interactions
    assert read(log(), items="Item ID\n10\nno 11\n").items["item_id"][-1].as_py() == "no 11"


@pytest.mark.parametrize("separator", [",", "\t", "::", " "])
def test_a_file_without_a_header(read, separator):
    content = table(separator, False, user_id=USERS, item_id=ITEMS, rating=STARS, timestamp=TIMES)
    message, (config,) = remedies(read, content)
    assert "has no header" in message
    config["headers"]["log"] = ["user_id", "item_id", "rating", "timestamp"]
    assert read(content, **config).interactions == read(log(rating=STARS, timestamp=TIMES)).interactions


def test_types_in_the_header(read):
    content = table("\t", **{"user_id:token": USERS, "item_id:token": ITEMS, "rating:float": STARS})
    items = "item_id:token\tmovie_title:token_seq\tclass:token_seq\n10\tToy Story\tComedy Animation\n"
    dataset = read(content, "log.inter", items=items)
    assert dataset.interactions["rating"].to_pylist() == STARS
    assert dataset.items.to_pylist()[0] == {
        "item_id": "10",
        "title": "Toy Story",
        "item.class": ["Animation", "Comedy"],
    }


def test_a_borrowed_file_name_lends_no_meaning(write, tmp_path):
    write("ratings.dat", "1::1::5::900000000\n2::2::3::900000001\n")
    write("users.dat", "1::900001\n2::900002\n")
    dataset = load(Sources(str(tmp_path)))
    assert dataset.schema.features == ()
    assert "[data.headers]" in dataset.notes[0]
    named = load(Sources(str(tmp_path), overrides=DataConfig(headers={"users": ["user_id", "account"]})))
    assert named.users["user.account"].to_pylist() == ["900001", "900002"]
    earlier = replace(dataset.schema, features=(Feature("gender", "user", "categorical"),))
    assert load(Sources(str(tmp_path)), earlier).users["user.gender"].to_pylist() == ["900001", "900002"]


def test_an_attribute_is_read_and_is_no_feature(read):
    items = "item_id,in_stock,price\n10,TRUE,1.5\n11,false,2\n"
    dataset = read(log(), items=items, item={"in_stock": "attribute", "price": "attribute"})
    assert dataset.schema.features == ()
    assert [(one.name, one.kind) for one in dataset.schema.attributes] == [
        ("in_stock", "categorical"),
        ("price", "numeric"),
    ]
    assert dataset.items["item.in_stock"].to_pylist()[:2] == ["true", "false"]
    assert read(log(), items=items, schema=dataset.schema).items == dataset.items


def test_the_printed_config_gives_the_same(read):
    content = table(
        user_id=USERS,
        course=ITEMS,
        clicked=any_of(0, 1),
        rating=STARS,
        qty=STARS,
        **{"é x": any_of("a", "b")},
    )
    items = "id,name,tags,link\n" + "".join(f'{n},N{n},"a,b",http://{n}\n' for n in range(10, 30))
    dataset = read(content, items=items, decimal=".")
    config = msgspec.convert(
        tomllib.loads(equal_config(dataset, Sources("", overrides=DataConfig(decimal="."))))["data"],
        DataConfig,
    )
    assert config.item == {"tags": "list", "link": "attribute"}
    again = read(content, items=items, **msgspec.structs.asdict(config))
    assert (again.schema.features, again.interactions, again.items) == (
        dataset.schema.features,
        dataset.interactions,
        dataset.items,
    )


def test_a_recipe_of_the_first_release_is_spelt_as_it_was():
    assert list(msgspec.to_builtins(DataConfig())) == [
        "columns",
        "user",
        "item",
        "context",
        "date_format",
        "timestamp_unit",
        "decimal",
    ]


def test_unix_times_are_not_taken_for_digits_of_a_date(read):
    mixed = [*spelt("%Y%m%d%H%M")[:50], *TIMES[50:]]
    assert read(log(timestamp=mixed)).interactions["timestamp"].to_pylist() == TIMES
    assert read(log(timestamp=[1801011200] * ROWS)).interactions["timestamp"][0].as_py() == 1801011200


@pytest.mark.parametrize("name", ["Book-Title", "trackName"])
def test_a_title_under_another_name(read, name):
    items = table(
        item_id=range(10, 30), brand_name=["Acme", "Bolt"] * 10, **{name: list("abcdefghijklmnopqrst")}
    )
    assert read(log(), items=items).items.to_pylist()[0] == {
        "item_id": "10",
        "title": "a",
        "item.brand_name": "Acme",
    }


def test_a_shops_export_is_keyed_by_the_column_that_holds_the_logs_ids(read):
    items = "Handle,Title,Size\n" + "".join(f"p{n},T{n},S\np{n},,M\np{n},,L\n" for n in range(10, 30))
    dataset = read(table(user_id=USERS, item_id=[f"p{item}" for item in ITEMS]), items=items)
    assert dataset.items["title"].to_pylist() == [f"T{n}" for n in range(10, 30)]


def test_a_first_row_of_equal_numbers_is_no_header(read):
    with pytest.raises(DataError, match="has no header"):
        read("1,1,1\n1,2,5\n")


def test_only_a_rating_event_needs_a_rating(read):
    dataset = read("user_id,item_id,event_type,rating\n1,a,rate,5\n1,b,rate,1\n1,c,rate,\n1,d,view,\n")
    assert dataset.interactions["item_id"].to_pylist() == ["a", "b", "d"]
    assert "skipped 1 row with no 'rating'" in dataset.notes[0]


@pytest.mark.parametrize("cells", [range(10, 30), ["x", "y"] * 10], ids=["numbers", "words"])
def test_an_items_type_that_is_a_name_for_an_id_makes_no_header(read, cells):
    ids = [f"tt{n}" for n in range(10, 30)]
    items = table(tconst=ids, kind=["TV", "Movie"] * 10, other=cells)
    dataset = read(table(user_id=USERS, tconst=[f"tt{item}" for item in ITEMS]), items=items)
    assert dataset.items["item.kind"].to_pylist() == ["TV", "Movie"] * 10


def test_of_two_names_for_the_key_the_one_with_the_logs_ids_counts(read):
    items = table(ID=range(20), SKU=range(100, 120), Name=[f"T{n}" for n in range(20)])
    dataset = read(table(user_id=USERS, sku=[item + 90 for item in ITEMS]), items=items)
    assert dataset.items["title"].to_pylist() == [f"T{n}" for n in range(20)]


def test_a_shops_orders_name_their_products(read):
    columns = {"Email": USERS, "Lineitem sku": ITEMS, "Lineitem name": [f"T{item}" for item in ITEMS]}
    dataset = read(table(**columns, brand=[f"b{item % 3}" for item in ITEMS], country=any_of("NO", "SE")))
    assert dataset.items.to_pylist()[0] == {"item_id": "10", "title": "T10"}
    assert dataset.interactions["user_id"].to_pylist() == list(map(str, USERS))
    assert any("'brand', as each item has one value" in note for note in dataset.notes)


@pytest.mark.parametrize("form", ["{} stars", "{}/5", "{}.0 out of 5 stars"])
def test_a_rating_with_its_scale(read, form):
    assert read(log(review_rating=map(form.format, STARS))).interactions["rating"].to_pylist() == STARS


def test_ratings_on_different_scales_are_refused(read):
    with pytest.raises(DataError, match="'4/5' is not a number"):
        read("user_id,item_id,rating\n1,a,4/5\n1,b,3/10\n")


def test_the_value_of_a_rating_event_is_the_rating(read):
    dataset = read(log(EVENT_TYPE=["rating"] * ROWS, EVENT_VALUE=STARS))
    assert dataset.interactions["clicked"].to_pylist() == [stars >= 4 for stars in STARS]


@pytest.mark.parametrize("name", ["ms_played", "watch_ratio", "skipped", "product_qty"])
def test_what_came_of_a_row_is_no_feature(read, name):
    dataset = read(
        log(clicked=[0, 1] * 100, **{name: any_of(0, 1) if name == "skipped" else any_of(7, 80, 900)})
    )
    assert dataset.schema.features == ()
    assert any(note.startswith("warning") and f"left out '{name}'" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("name", "blank", "stops"),
    [
        ("rating", "NA", True),
        ("rating", 0, False),
        ("timestamp", "NULL", True),
        ("timestamp", 0, True),
        ("user_id", "\\N", False),
    ],
)
def test_a_value_that_stands_for_an_empty_cell(read, name, blank, stops):
    columns = {"user_id": USERS, "item_id": ITEMS, "rating": STARS, "timestamp": TIMES}
    columns[name] = [cell if row % 4 else blank for row, cell in enumerate(columns[name])]
    content = table(**columns)
    if stops:
        _, (config,) = remedies(read, content)
    else:
        (warning,) = (note for note in read(content).notes if note.startswith("warning"))
        config = tomllib.loads(warning.partition("\n\n")[2])["data"]
    kept = [time for row, time in enumerate(TIMES) if row % 4]
    assert read(content, **config).interactions["timestamp"].to_pylist() == kept
    with pytest.raises(DataError, match="names 'ratting', and the columns are: user_id"):
        read(log(), missing={"ratting": ["0"]})


@pytest.mark.parametrize(
    ("name", "cells", "first"),
    [
        ("authors", ["Ann Lee, Bo Chen", "Cy Roy"], ["Ann Lee", "Bo Chen"]),
        ("author", ["Lee, Ann", "Roy, Cy"], "Lee, Ann"),
        ("genre", ["Action, Comedy", "Drama"], ["Action", "Comedy"]),
        ("genres", ["Action / Comedy", "Comedy / Action"], ["Action", "Comedy"]),
        ("genre", ["Hip-Hop/Rap", "Pop"], "Hip-Hop/Rap"),
        ("x", ["September 14th 2008"], "2008-09-14"),
        ("x", ["14 Sep, 2008"], "2008-09-14"),
        ("x", ["2008.09.14"], "2008-09-14"),
        ("x", ["Sun, 14 Sep 2008 00:00:00 GMT"], "2008-09-14"),
        ("x", ["Sat Sep 13 17:00:00 -0700 2008"], "2008-09-14"),
        ("sizes", ["36,38", "40"], ["36", "38"]),
        ("genres", ["\\N", "a,b"], None),
        ("launch", range(20100101, 20100121), "2010-01-01"),
    ],
)
def test_a_name_that_tells_how_to_read_a_cell(read_item_column, name, cells, first):
    assert read_item_column(name, cells).items[f"item.{name}"][0].as_py() == first
