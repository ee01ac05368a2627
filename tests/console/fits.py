"""Small models of other kinds than the shared one."""

import random

from tests.harness import run
from tests.synthetic import DAY, START, write_csv

BRANDS = ("Acme", "Borg", "Cole", "Dune")


def quick_fit(folder, *arguments, config=""):
    (folder / "quick.toml").write_text(f"[model]\nepochs = 2\n{config}")
    run("reelrank-train", "fit", *arguments, config=folder / "quick.toml", home=folder / "home")
    return folder / "home"


def fit_shop(folder):
    """Customers look at a few goods of their brand at each visit, and buy some."""
    rng = random.Random(0)
    items = [
        {"item_id": f"p{n}", "title": f"Mug no. {n:02}", "brand": BRANDS[n % 4], "price": 3 + n / 4}
        for n in range(60)
    ]
    log = []
    for user in range(80):
        for day in rng.sample(range(90), 4):
            for item in rng.sample(items[user % 4 :: 4], 4):
                row = {
                    "user_id": f"c{user}",
                    "item_id": item["item_id"],
                    "timestamp": START + day * DAY + user,
                }
                log += [row | {"type": kind} for kind in ("view", "purchase")[: rng.randint(1, 2)]]
    sources = [write_csv(folder / "log.csv", log), "--items", write_csv(folder / "items.csv", items)]
    return quick_fit(folder, *sources, config="[events]\nview = 1\npurchase = 5\nnot_interested = -3\n")
