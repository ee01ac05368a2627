"""Tables and views on a real PostgreSQL server."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from reelrank.errors import DataError
from reelrank.registry import Registry
from reelrank_training.data.files import absolute
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources
from tests.harness import free_port, run, wait_until
from tests.postgresql import Database, running_database

PASSWORD = "s3cr@t#/word"
TABLES = f"""
    CREATE USER reader PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data;
    CREATE TYPE state AS ENUM ('paid', 'cancelled');
    CREATE TABLE orders AS SELECT md5((n % 40)::text)::uuid AS customer_id,
        (n * n % 31)::numeric AS product_id,
        to_timestamp(1600000000 + 3600 * n) AS created_at, 1.25::numeric(8, 2) AS amount,
        (CASE WHEN n % 5 = 4 THEN 'cancelled' ELSE 'paid' END)::state AS status
        FROM generate_series(0, 499) n;
    CREATE SCHEMA shop;
    CREATE VIEW shop."Products" AS SELECT n AS id, 'Product ' || n AS name, ARRAY['a,b', 'c'] AS tags,
        date '2010-02-01' + n AS released, n > 3 AS organic, 9.5::numeric AS price
        FROM generate_series(0, 30) n;
    CREATE TABLE customers AS SELECT DISTINCT customer_id AS id, 'free' AS plan FROM orders;
    -- Half-way, it waits for whoever holds the lock.
    CREATE VIEW held AS SELECT n % 40 AS user_id, n % 31 AS item_id FROM generate_series(1, 40000) n
        WHERE CASE WHEN n = 30000 THEN pg_advisory_xact_lock(1) IS NOT NULL ELSE true END;
    CREATE TABLE names AS SELECT 1 AS id, 'Old' AS title;
    CREATE FUNCTION written() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'DELETE FROM names RETURNING 1';
    CREATE VIEW writing AS SELECT written() AS user_id, 1 AS item_id;
"""


@pytest.fixture(scope="module")
def database():
    with running_database() as database:
        with database.connect() as connection, connection.cursor() as cursor:
            for statement in TABLES.split(";")[:-1]:
                cursor.execute(statement)
        yield database


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    monkeypatch.setattr("reelrank_training.data.postgresql._passwords", {})


def test_the_log_the_items_and_the_users(database):
    dataset = load(Sources(*map(database.url, ("orders", "shop.Products", "customers"))))
    user = "c4ca4238-a0b9-2382-0dcc-509a6f75849b"
    assert len(dataset.interactions) == 400
    assert list(dataset.interactions.to_pylist()[1].values()) == [user, "1", 1600003600, None, True, 1.25]
    assert list(dataset.items.to_pylist()[0].values()) == [
        "0",
        "Product 0",
        ["a,b", "c"],
        "2010-02-01",
        "false",
        9.5,
    ]
    assert {"user_id": user, "user.plan": "free"} in dataset.users.to_pylist()


def while_held(database, sources, statement):
    """Load, and run the statement while the log is half read."""
    waiting = "SELECT pid FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor() as pool, database.connect() as connection, connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(1)::text").fetchall()
        loading = pool.submit(load, sources)
        ((pid,),) = wait_until(lambda: cursor.execute(waiting).fetchall())
        cursor.execute(statement.format(pid=pid)).fetchall()
    return loading.result()


def test_all_tables_are_read_as_of_one_moment(database):
    sources = Sources(database.url("held"), database.url("names"))
    dataset = while_held(database, sources, "UPDATE names SET title = 'New' RETURNING id")
    assert (len(dataset.interactions), dataset.items["title"][1].as_py()) == (40000, "Old")


def test_a_connection_that_is_lost_half_way_gives_no_rows(database):
    with pytest.raises(DataError, match="#held: cannot be read"):
        while_held(database, Sources(database.url("held")), "SELECT pg_terminate_backend({pid}, 9000)")


@pytest.mark.parametrize(
    ("table", "user", "message"),
    [
        ("ordres", "reader", 'relation "ordres" does not exist'),
        ('orders"; DROP TABLE orders; --', "reader", "does not exist"),
        ("", "reader", "name the table or view after a #"),
        ("writing", "reader", "read-only transaction"),
        ("orders", "reader:wr0ng", "password authentication failed"),
    ],
)
def test_mistakes_are_named(database, table, user, message):
    with pytest.raises(DataError, match=message) as raised:
        load(Sources(database.url(table, user)))
    assert "wr0ng" not in str(raised.value)


def test_a_server_that_is_not_there():
    with pytest.raises(DataError, match=r"reader@127.0.0.1:\d+/postgres#orders: cannot be read: .*refused"):
        load(Sources(Database(free_port()).url("orders", "reader:s3cr")))


@pytest.mark.parametrize(
    "url",
    [
        "postgres://ann:p@ss#/w:rd@db:5432/shop?sslmode=require#orders",
        "postgresql://ann:12/34@db:5432/shop?sslmode=require#orders",
        "postgresql+psycopg://ann@db:5432/shop?password=p@s%26s&sslmode=require#orders",
        "postgresql://ann@db:5432/shop?sslmode=require&sslpassword=x#orders",
    ],
)
def test_a_url_is_stored_without_its_password(url):
    assert absolute(url) == "postgresql://ann@db:5432/shop?sslmode=require#orders"


def test_fit_evaluate_and_retrain_keep_no_password(database, tmp_path, monkeypatch):
    (config := tmp_path / "quick.toml").write_text("[model]\nepochs = 1\n")
    home, orders = tmp_path / "home", database.url("orders", f"reader:{PASSWORD}")
    with monkeypatch.context() as patch:
        patch.delenv("PGPASSWORD")
        runs = [run("reelrank-train", "fit", orders, "--config", config, home=home)]
        runs.append(run("reelrank-train", "evaluate", orders, home=home))
        versions = Registry.at(home).versions()
        runs.append(run("reelrank-train", "retrain", home=home, check=False))
    assert "Set PGPASSWORD" in runs[-1].stderr
    assert Registry.at(home).versions() == versions
    runs.append(run("reelrank-train", "retrain", home=home))
    assert [done.args for done in runs if "s3cr" in done.stdout + done.stderr] == []
    assert [path for path in home.rglob("*") if path.is_file() and b"s3cr" in path.read_bytes()] == []
