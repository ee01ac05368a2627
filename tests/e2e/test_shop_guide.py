"""docs/shop.md, run as it is written on a generated shop."""

import csv
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tests.harness import SCRIPTS, Server, environment, free_port
from tests.synthetic import DAY, START, write_csv

ROOT = Path(__file__).parents[2]
RANGES = ("cake", "garden", "candle", "toy")
PRODUCTS, CUSTOMERS = range(22_420, 22_700, 3), range(12_300, 12_400)


def range_of(product):
    return RANGES[PRODUCTS.index(int(product)) % len(RANGES)]


def is_sold_out(product):
    return int(product) % 5 == 0


def write_shop(folder):
    """Each customer orders mostly from one range."""
    rng, orders = np.random.default_rng(0), []
    for customer in CUSTOMERS:
        appeal = np.array([12 if range_of(one) == RANGES[customer % 4] else 1 for one in PRODUCTS])
        for order, time in enumerate(START + rng.integers(300 * DAY, size=5)):
            basket = {"user_id": customer, "timestamp": time, "order_id": f"{customer}-{order}"}
            orders += [
                basket | {"item_id": one} for one in rng.choice(PRODUCTS, 3, False, appeal / appeal.sum())
            ]
    write_csv(folder / "orders.csv", orders)
    products = [
        {"item_id": one, "title": f"Red {range_of(one)} {one}", "price": 0.5 + one % 7} for one in PRODUCTS
    ]
    write_csv(folder / "products.csv", products)
    stock = [
        {"item_id": one, "quantity": 0 if is_sold_out(one) else 9, "margin": one % 9 / 10} for one in PRODUCTS
    ]
    write_csv(folder / "stock.csv", stock)


def follow_guide(folder):
    """Return what the blocks print."""
    port, printed = free_port(), []
    page = (
        (ROOT / "docs" / "shop.md").read_text(encoding="utf-8").replace("localhost:8000", f"127.0.0.1:{port}")
    )
    env = environment(home="shop") | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    env["PATH"] = f"{SCRIPTS}:{env['PATH']}"
    env["PYTHONPATH"] = ":".join(filter(None, [str(ROOT / "clients" / "python"), env.get("PYTHONPATH")]))
    strict = 'set -e; curl() { command curl -sS --fail-with-body "$@"; echo; }\n'
    with ExitStack() as stack:
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
            if block == "reelrank serve &\n":
                stack.enter_context(Server(folder / "shop", port=port))
                continue
            command = {"sh": ["bash", "-c", strict + block], "python": [sys.executable, "-c", block]}[
                language
            ]
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, block + done.stdout + done.stderr
            printed.append(done.stdout)
    return printed


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_guide_runs_and_its_lists_make_sense(tmp_path):
    write_shop(tmp_path)
    printed = follow_guide(tmp_path)
    (pages,) = (text for text in printed if text.startswith("For you"))
    lists = {
        heading: re.findall(r"^  (\d+)", products, re.MULTILINE)
        for heading, products in re.findall(r"^(\S.*)\n((?:  .*\n)*)", pages, re.MULTILINE)
    }
    assert [len(products) for products in lists.values()] == [8, 8, 8, 6, 4, 6]
    had = {row["item_id"] for row in rows(tmp_path / "orders.csv") if row["user_id"] == "12360"}
    assert had.issuperset(lists["Buy it again"])
    assert had.isdisjoint(lists["For you"])
    assert [range_of(one) for one in lists["Like this product"]].count(range_of(22423)) >= 5

    email = rows(tmp_path / "email.csv")
    assert len(email) == 5 * len(CUSTOMERS)
    assert np.mean([range_of(row["item_id"]) == RANGES[int(row["user_id"]) % 4] for row in email]) > 0.5
    shown = [*(row["item_id"] for row in email), *(one for products in lists.values() for one in products)]
    assert not any(map(is_sold_out, shown))
    audience = [RANGES[int(row["user_id"]) % 4] for row in rows(tmp_path / "audience.csv")[:10]]
    assert audience.count(range_of(22423)) >= 8
    assert "old-system" in printed[-1].partition("judged by")[2]
