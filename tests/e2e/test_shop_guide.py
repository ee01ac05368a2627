"""docs/shop.md, run as it is written on a generated shop."""

import csv
import re
from pathlib import Path

import numpy as np

from tests.client.typescript import install_packed
from tests.harness import SCRIPTS, Process, environment, free_port, wait_until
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
        {
            "item_id": one,
            "title": f"Red {range_of(one)} {one}",
            "image_url": f"https://cdn.example/{one}.jpg",
            "price": 0.5 + one % 7,
            "category": range_of(one),
        }
        for one in PRODUCTS
    ]
    write_csv(folder / "products.csv", products)
    write_csv(
        folder / "stock.csv", [{"item_id": one, "quantity": 9 * (not is_sold_out(one))} for one in PRODUCTS]
    )


def script_of(page, port):
    """The page's blocks as one shell session. A line of dashes follows what each one prints."""
    lines = ['set -e; curl() { command curl -sS --fail-with-body "$@"; echo; }']
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        runner = {"sh": None, "python": "python", "js": "node --input-type=module"}[language]
        lines.append(f"{runner} <<'END'\n{block}END" if runner else block)
        if "reelrank serve &" in block:
            lines.append(
                "until curl localhost:8000/readyz | grep -q ready; do kill -0 $!; sleep 0.2; done 2>&1"
            )
        lines.append("echo ----")
    return "\n".join([*lines, "echo finished; wait"]).replace("localhost:8000", f"127.0.0.1:{port}")


def follow_guide(folder):
    """Return what the blocks print."""
    port, page = free_port(), (ROOT / "docs" / "shop.md").read_text(encoding="utf-8")
    env = environment(port=port, access_log=False) | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    env["PATH"] = f"{SCRIPTS}:{env['PATH']}"
    env["PYTHONPATH"] = ":".join(filter(None, [str(ROOT / "clients" / "python"), env.get("PYTHONPATH")]))
    with Process() as shell:
        shell.launch(["bash", "-c", f"cd '{folder}'\n{script_of(page, port)}"], folder / "shell.log", env)
        wait_until(lambda: shell.process.poll() is not None or "----\nfinished" in shell.log, 600)
        assert shell.process.poll() is None, shell.log
        return shell.log.split("----\n")[:-1]


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_guide_runs_and_its_lists_make_sense(tmp_path):
    write_shop(install_packed(tmp_path))
    printed = follow_guide(tmp_path)
    (page,) = (text for text in printed if text.startswith("alike"))
    lists = {
        heading: re.findall(r"^  (\d+) .* https://cdn.example/\1.jpg$", products, re.MULTILINE)
        for heading, products in re.findall(r"^(\S.*)\n((?:  .*\n)*)", page, re.MULTILINE)
    }
    assert (len(lists), [len(lists[name]) for name in ("alike", "home", "again")]) == (5, [6, 8, 4])
    had = {row["item_id"] for row in rows(tmp_path / "orders.csv") if row["user_id"] == "12360"}
    assert had.issuperset(lists["again"])
    assert had.isdisjoint(lists["home"])
    assert [range_of(one) for one in lists["alike"]].count(range_of(22423)) >= 5
    favourite = RANGES[12360 % 4]
    left = {str(one) for one in PRODUCTS if range_of(one) == favourite and not is_sold_out(one)}
    left -= {*had, *lists["home"]}
    assert left.issuperset(lists[favourite]) and len(lists[favourite]) == min(4, len(left))

    email = rows(tmp_path / "email.csv")
    assert len(email) == 5 * len(CUSTOMERS)
    assert np.mean([range_of(row["item_id"]) == RANGES[int(row["user_id"]) % 4] for row in email]) > 0.5
    assert all(row["item_id"] in row["title"] and row["item_id"] in row["image_url"] for row in email)
    shown = [*(row["item_id"] for row in email), *(one for products in lists.values() for one in products)]
    assert not any(map(is_sold_out, shown))
    assert "12.75" in printed[-1]
