"""Shops' and trackers' exports: which columns are context, who the user is, and which rows are likes."""

import json
import random
import tomllib
from datetime import UTC, datetime

import msgspec
import pytest

from reelrank.errors import DataError
from reelrank.features.schema import Feature, Schema
from reelrank_training.data.sources import DataConfig, Sources
from reelrank_training.data.summary import equal_config, show_dry_run
from tests.training.data.test_shapes import remedies, table

RNG = random.Random(1)
ROWS = range(300)
# An order has two lines.
ORDERS = [row // 2 for row in ROWS]
USERS = [f"u{order % 30}" for order in ORDERS]
ITEMS = [f"SKU-{RNG.randrange(30)}" for _ in ROWS]
TIMES = [1767225600 + 9000 * order for order in ORDERS]
CLICKS = [RNG.randrange(2) for _ in ROWS]


def orders(**columns):
    columns = {"order_id": ORDERS, "user_id": USERS, "item_id": ITEMS, "timestamp": TIMES} | columns
    return table("\t", **{name: cells for name, cells in columns.items() if cells is not None})


def any_of(*values):
    return [RNG.choice(values) for _ in ROWS]


def of_user(form):
    return [form.format(user[1:].zfill(2)) for user in USERS]


def spelt(form):
    return [datetime.fromtimestamp(time, UTC).strftime(form) for time in TIMES]


def first_lines(cells):
    return ["" if row % 2 else cell for row, cell in enumerate(cells)]


def features(dataset):
    return [feature.name for feature in dataset.schema.features]


def column(dataset, name):
    return dataset.interactions[name].to_pylist()


@pytest.fixture
def read(read):
    """Also checks that a retrain reads the same rows."""

    def twice(log, *arguments, **options):
        dataset = read(log, *arguments, **options)
        if "schema" not in options:
            assert (
                read(log, *arguments, **options, schema=dataset.schema).interactions == dataset.interactions
            )
        return dataset

    return twice


def test_without_click_labels_only_the_visits_setting_is_context(read):
    setting = {"Device Type": any_of("a", "b"), "geo.country": any_of("NO", "SE"), "x": any_of("iOS", "web")}
    others = {
        "Profit": [RNG.random() for _ in ROWS],
        "payment": any_of("card", "cash"),
        "screen_time": any_of(20, 30),
        "shipping_country": any_of("NO", "SE"),
        "page": [f"/p/{item}" for item in ITEMS],
        "device": of_user("f{}"),
    }
    dataset = read(orders(**setting, **others))
    assert features(dataset) == list(setting)
    (note,) = (note for note in dataset.notes if "Profit" in note)
    assert note.endswith('[data.context] in the config, such as Profit = "numeric"')
    assert "Profit" in features(read(orders(**others), context={"Profit": "numeric"}))


@pytest.mark.parametrize(
    "label", [{"clicked": CLICKS}, {"event": [("impression", "click")[n] for n in CLICKS]}]
)
def test_with_click_labels_all_is_context_that_a_request_could_send(read, label):
    kept = {"C14": any_of(7, 8, 9), "banner": any_of("top left", "side bar"), "hash": of_user("a9f{}")}
    others = {
        "user_session": ORDERS,
        "visit": [f"s{order}" for order in ORDERS],
        "shown": [f"SKU-99|{item}" for item in ITEMS],
        "paid": [RNG.randint(1, 9) if click and RNG.random() < 0.4 else 0 for click in CLICKS],
    }
    assert features(read(orders(**label, **kept, **others))) == list(kept)


PERSONAL = {
    "Billing Name": "Buyer{}",
    "Kunde": "Erika Muster{}",
    "contact": "buyer{}@example.com",
    "Telefon": "+49 555 01{}",
    "phone_number": "55501{}",
    "line": "1{} Example Street",
    "origin": "192.0.2.1{}",
}


@pytest.mark.parametrize("label", [{}, {"clicked": CLICKS}])
def test_what_identifies_a_person_is_no_feature_and_no_example(write, capsys, label):
    log = orders(**label, **{name: of_user(form) for name, form in PERSONAL.items()})
    people = {name: [form.format(n % 25) for n in range(30)] for name, form in PERSONAL.items()}
    users = table(
        user_id=[f"u{n}" for n in range(30)], **people, first_name=["Ann", "Bo"] * 15, plan="ab" * 15
    )
    show_dry_run(Sources(write("log.csv", log), users=write("users.csv", users)))
    shown = capsys.readouterr().out
    config = tomllib.loads(shown.partition("gives the same:")[2])["data"]
    assert config["context"] == dict.fromkeys(PERSONAL, "ignore")
    assert config["user"] == dict.fromkeys([*PERSONAL, "first_name"], "ignore") | {"plan": "categorical"}
    assert [
        word for word in ("Buyer0", "Erika", "@", "555", "Example", "192.0", "Ann") if word in shown
    ] == []


def test_a_declared_or_an_earlier_feature_stays_one(read):
    log = orders(email=of_user("b{}@example.com"), status=any_of("paid", "cancelled"))
    assert features(read(log, context={"email": "categorical"})) == ["email"]
    earlier = Schema(
        tuple(Feature(name, "context", "categorical") for name in ("email", "status")), "positive", True
    )
    assert read(log, schema=earlier).interactions.drop_columns("rating").drop_null().num_rows == len(ROWS)


UNDONE = [order % 5 == 0 for order in ORDERS]


@pytest.mark.parametrize(
    ("name", "bad", "good", "shape"),
    [
        ("status", "wc-cancelled", "wc-completed", list),
        ("Financial Status", "refunded", "partially_refunded", first_lines),
        ("state", "Payment Failed", "not returned", list),
        ("Cancelled at", "2026-01-02 10:00", "", first_lines),
        ("is_returned", "True", "False", list),
        ("Lineitem quantity", -1, 2, list),
        ("order-status", "Shipped - Returned to Seller", "Returning", list),
        ("Qty", "(1)", "-0", list),
        ("amount", "-4.50", "0", list),
    ],
)
def test_orders_that_were_undone_are_no_likes(read, name, bad, good, shape):
    log = orders(**{name: shape([bad if undone else good for undone in UNDONE])})
    dataset = read(log)
    assert column(dataset, "order_id") == [str(order) for order in ORDERS if order % 5]
    (note,) = (note for note in dataset.notes if "no likes" in note)
    assert len(read(log, **tomllib.loads(note.partition("\n\n")[2])["data"]).interactions) == len(ROWS)
    config = msgspec.convert(tomllib.loads(equal_config(dataset, Sources("")))["data"], DataConfig)
    assert read(log, **msgspec.structs.asdict(config)).interactions == dataset.interactions


def test_one_returned_line_leaves_the_rest_of_its_order(read):
    assert len(read(orders(status=["" if row % 3 else "returned" for row in ROWS])).interactions) == 200


def test_the_config_names_other_statuses(read):
    log = orders(Lage=["storniert" if undone else "bezahlt" for undone in UNDONE])
    assert len(read(log, skip={"Lage": ["storniert"]}).interactions) == 240


def test_a_refund_event_and_a_cancelled_series_are_kept(read):
    types = ["refund" if undone else "purchase" for undone in UNDONE]
    assert column(read(orders(event_type=types, value=[1 - 2 * n for n in UNDONE])), "type") == types
    series = ["Cancelled" if item < "SKU-2" else "Running" for item in ITEMS]
    assert len(read(orders(order_id=None, status=series)).interactions) == len(ROWS)


def test_an_orders_first_line_speaks_for_the_others(read):
    numbers = [f"#{order}" for order in ORDERS]
    log = orders(order_id=None, Name=numbers, user_id=first_lines(USERS), timestamp=first_lines(TIMES))
    dataset = read(log)
    assert [column(dataset, name) for name in ("order_id", "user_id", "timestamp")] == [numbers, USERS, TIMES]


@pytest.mark.parametrize("name", ["billing_email", "customer_unique_id"])
@pytest.mark.parametrize("order_ids", [ORDERS, None])
def test_the_user_is_the_id_that_recurs(read, name, order_ids):
    log = orders(order_id=order_ids, user_id=ORDERS, customer_group_id=any_of(1, 2), **{name: USERS})
    assert column(read(log), "user_id") == USERS


def test_a_log_in_which_nobody_comes_back_says_so(read):
    dataset = read(orders(user_id=ORDERS, timestamp=None, placed=spelt("%Y-%m-%d %H:%M")))
    assert column(dataset, "timestamp") == TIMES
    assert any("no user has a second order" in note for note in dataset.notes)


@pytest.mark.parametrize("name", ["anonymousId", "user_pseudo_id"])
@pytest.mark.parametrize("nobody", ["", "0", "(not set)"])
def test_a_visitors_id_fills_in_for_a_missing_user(read, name, nobody):
    # Ten of the visitors sign in later.
    users = [user if row >= 120 and len(user) == 2 else nobody for row, user in enumerate(USERS)]
    dataset = read(orders(user_id=users, **{name: of_user("v{}")}))
    assert column(dataset, "user_id") == [user if len(user) == 2 else f"v{user[1:]}" for user in USERS]


def test_a_visitor_is_not_taken_for_the_user_with_the_same_number(read):
    dataset = read("user_id,visitor_id,item_id\n1,7,a\n,1,b\n")
    assert column(dataset, "user_id") == ["1", "visitor:1"]


def test_one_id_with_a_third_of_the_rows_is_many_people(read):
    users = ["walk-in" if order % 3 == 0 else f"u{order % 29}" for order in ORDERS]
    assert column(read(orders(user_id=users)), "user_id")[5:8] == ["u2", "walk-in:3", "walk-in:3"]
    assert column(read(orders(user_id=users, order_id=None)), "user_id") == users
    assert column(read(orders(user_id=users, clicked=CLICKS, cookie_id=USERS)), "user_id") == users
    assert column(read(orders(user_id=users), missing={"user_id": []}), "user_id") == users


@pytest.mark.parametrize(("nothing", "every"), [("(not set)", 10), ("POSTAGE", 3)])
def test_a_placeholder_is_no_product(read, nothing, every):
    items = [item if row % every else nothing for row, item in enumerate(ITEMS)]
    dataset = read(orders(item_id=items))
    assert column(dataset, "item_id") == [item for item in items if item != nothing]
    assert any(note.endswith(f'[data.missing]\nitem_id = ["{nothing}"]') for note in dataset.notes)
    assert column(read(orders(item_id=items), items=table(item_id=sorted(set(items)))), "item_id") == items


@pytest.mark.parametrize(
    "columns",
    [
        {"sale_date": "%Y-%m-%d", "sale_time": "%H:%M"},
        {"Time": "%I:%M:%S %p", "Date": "%d/%m/%Y"},
        {"time": "%H:%M:%S", "day": "%Y-%m-%d 00:00:00"},
        {"Datum": "%d.%m.%Y", "Uhrzeit": "%H:%M"},
        {"Ship Date": "2027-%m-%d", "Order Date": "%Y-%m-%d %H:%M"},
    ],
)
def test_a_day_and_a_clock_time_are_one(read, columns):
    log = orders(timestamp=None, length=any_of("3:45", "4:10"), **{n: spelt(f) for n, f in columns.items()})
    assert column(read(log), "timestamp") == TIMES


def test_a_spreadsheets_day_numbers(read):
    days = [time / 86400 + 25569 for time in TIMES]
    assert column(read(orders(timestamp=None, order_date=days)), "timestamp") == TIMES
    with pytest.raises(DataError, match="timestamp_unit"):
        read(orders(timestamp=None, order_time=days))


def test_a_sign_up_date_is_no_timestamp(read):
    assert not read(orders(timestamp=None, joined=of_user("19{}-01-01"))).schema.timed


def test_an_ambiguous_zone_is_named_under_any_column_name(read):
    log = orders(timestamp=None, placed=spelt("%Y-%m-%d %H:%M:%S BST"))
    message, (config,) = remedies(read, log)
    assert "BST" in message
    assert column(read(log, **config), "timestamp") == [time - 3600 for time in TIMES]


@pytest.mark.parametrize("join", ["|".join, ", ".join, ";".join, " ".join, str, json.dumps, None])
def test_several_items_in_a_cell(read, join):
    baskets = [ITEMS[start:end] for row in ROWS[::3] for start, end in ((row, row + 1), (row + 1, row + 3))]
    if join:
        dataset = read(table("\t", user_id=USERS[:200], sku=map(join, baskets)))
    else:
        dataset = read("\n".join(json.dumps({"user_id": 1, "item_id": one}) for one in baskets), "log.jsonl")
    assert column(dataset, "item_id") == ITEMS


@pytest.mark.parametrize("form", ["shirt{}|red", "Story {}, The", "Product {}"])
def test_an_id_of_several_parts_stays_whole(read, form):
    items = [form.format(item[4:]) for item in ITEMS]
    assert column(read(orders(item_id=items)), "item_id") == items


def test_a_reviews_headline_is_no_title(read):
    headlines = any_of("Awful", "Fine", "Great")
    assert set(read(orders(title=headlines)).items["title"].to_pylist()) == set(ITEMS)
    named = read(orders(title=headlines, product_title=[f"The {item}" for item in ITEMS]))
    assert named.items["title"][0].as_py() == "The SKU-0"


@pytest.mark.parametrize("name", ["label", "rating", "score", "clicked"])
@pytest.mark.parametrize("scale", [2, 300])
def test_counts_of_plays_are_an_amount(read, name, scale):
    plays = [1 + int(RNG.expovariate(1 / scale)) for _ in ROWS]
    dataset = read(orders(**{name: plays}))
    assert column(dataset, "clicked") == [True] * len(ROWS)
    message, _ = remedies(read, orders(**{name: plays}), columns={"rating": name})
    assert "counts" in message
    assert "threshold" not in message


def test_no_plays_are_no_like(read):
    plays = [int(RNG.expovariate(1 / 3)) for _ in ROWS]
    assert column(read(orders(label=plays)), "value") == list(filter(None, plays))


def test_a_slip_among_ratings_makes_no_counts(read):
    with pytest.raises(DataError, match="'55' is above 5"):
        read(orders(rating=[55, *any_of(1, 2, 3, 4, 5)[1:]]))


def test_a_cells_colour_codes_do_not_reach_the_terminal(write, capsys):
    red = "\x1b[31mred\x9b"
    log = orders(device=any_of(red, "tv"), event_type=any_of("view", red), **{red: CLICKS})
    show_dry_run(Sources(write("log.csv", log), events={"view": 0.5}))
    with pytest.raises(DataError) as raised:
        show_dry_run(Sources(write("bad.csv", f"1,{red}\n")))
    shown = capsys.readouterr().out
    assert {"\x1b", "\x9b"}.isdisjoint(shown + str(raised.value))
    config = tomllib.loads(shown.partition("gives the same:")[2])
    assert (config["data"]["context"][red], config["events"]) == ("ignore", {"view": 0.5})
