"""A seeded log of a shop's orders, with repeats, baskets and a trend.

Product "n" belongs to the kit n // 4, whose products are bought together, and to the aisle AISLES[kit % 3].
Each customer has three staples. In each month, another product is in season.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.synthetic import DAY, START, write_csv

AISLES = ("garden", "kitchen", "toys")
PRODUCTS, CUSTOMERS, TRAINING_DAYS, DAYS = 120, 150, 170, 200


@dataclass(frozen=True)
class OrderFiles:
    orders: Path
    products: Path
    # The orders after TRAINING_DAYS.
    later: Path


def kit_of(product):
    first = int(product) // 4 * 4
    return {str(first + step) for step in range(4)}


def aisle_of(product):
    return AISLES[int(product) // 4 % len(AISLES)]


def in_season(day):
    return str(7 + 13 * int(day // 30))


def write_orders(folder):
    rng = np.random.default_rng(0)
    rows = []
    for customer in range(CUSTOMERS):
        staples = rng.choice(PRODUCTS, 3, replace=False)
        for number, day in enumerate(np.sort(rng.uniform(0, DAYS, 7))):
            basket = {str(one) for one in staples if rng.random() < 0.6}
            basket |= {one for one in sorted(kit_of(rng.integers(PRODUCTS))) if rng.random() < 0.8}
            basket |= {in_season(day)} if rng.random() < 0.5 else set()
            order = {"user_id": f"c{customer}", "order_id": f"{customer}-{number}"}
            # The lines of an order are a few seconds apart, so that only its id joins them.
            rows += (
                order | {"item_id": one, "timestamp": int(START + day * DAY) + line}
                for line, one in enumerate(sorted(basket))
            )
    starts = {row["order_id"]: row["timestamp"] for row in reversed(rows)}
    is_later = [starts[row["order_id"]] > START + TRAINING_DAYS * DAY for row in rows]
    products = [
        {"item_id": n, "title": f"Product {n} for the {aisle_of(n)}", "aisle": aisle_of(n)}
        for n in range(PRODUCTS)
    ]
    return OrderFiles(
        write_csv(
            folder / "orders.csv", [row for row, later in zip(rows, is_later, strict=True) if not later]
        ),
        write_csv(folder / "products.csv", products),
        write_csv(folder / "later.csv", [row for row, later in zip(rows, is_later, strict=True) if later]),
    )
