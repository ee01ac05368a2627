"""A default fit in live time, beside the simple rules; and for a log of orders, how well it completes them.

    python -m benchmarks.replay FOLDER [--click-threshold N] [--home HOME]

FOLDER has train.csv and test.csv, cut at one moment, and maybe items.csv, users.csv and new_items.csv.
HOME has a fit of it. Without one, a fit is made.
"""

import argparse
import json
import random
import tempfile
from collections import Counter, defaultdict
from itertools import permutations
from pathlib import Path

from benchmarks.quality import fit_arguments
from benchmarks.training_scale import measured_fit
from reelrank.engine.engine import Engine
from reelrank.engine.ranking import RankOptions, rank
from reelrank.registry import Registry
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources
from reelrank_training.evaluate import live
from reelrank_training.evaluate.metrics import TOP, RankOutcomes
from tests.harness import run

MOST_IN_CART = 3


def replay(folder: Path, home: Path) -> None:
    new_items = ["--items", path] if (path := folder / "new_items.csv").exists() else []
    done = run("reelrank-train", "evaluate", folder / "test.csv", "--replay", "--json", *new_items, home=home)
    columns = [live.NDCG, *(f"{live.NDCG}, {group}" for group in live.HISTORY_GROUPS)]
    print(f"| Ranking | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
    for name, figures in json.loads(done.stdout).items():
        if isinstance(figures, dict):
            cells = (f"{figures[column]:.4f}" if column in figures else "" for column in columns)
            print(f"| {name} | {' | '.join(cells)} |")


def baskets(folder: Path, engine: Engine) -> None:
    """A few items of each later order are the cart, and the rest are to be found."""
    earlier, later = (load(Sources(str(folder / f"{part}.csv")), engine.schema) for part in ("train", "test"))
    orders, bought, together = defaultdict(set), Counter(), defaultdict(Counter)
    for row in earlier.interactions.to_pylist():
        orders[row["user_id"], row.get("order_id") or row["timestamp"]].add(row["item_id"])
    for order in orders.values():
        bought.update(sorted(order))
        for one, other in permutations(sorted(order), 2):
            together[one][other] += 1

    rng, tops, wanted = random.Random(0), defaultdict(list), []
    for moment in live.moments(engine, later.interactions):
        if len(moment.liked) < 2:
            continue
        cart = rng.sample(sorted(moment.liked), rng.randint(1, min(MOST_IN_CART, len(moment.liked) - 1)))
        wanted.append(moment.liked - set(cart))
        visitor = engine.stored_context(None, timestamp=moment.context.time)
        for name, context in (("goes_with, and the user", moment.context), ("goes_with alone", visitor)):
            found = rank(engine, context, RankOptions(TOP, exclude_seen=False, goes_with=cart))
            tops[name].append([item.item_id for item in found.items])
        with_cart = sum((together[item] for item in cart), Counter())
        for name, counts in (("co-occurrence", with_cart), ("most bought", bought)):
            leaders = counts.most_common(TOP + len(cart))
            tops[name].append([item for item, _ in leaders if item not in cart][:TOP])
    print(f"\n| Completing {len(wanted):,} orders | {live.NDCG} |\n| --- | --- |")
    for name, own in tops.items():
        print(f"| {name} | {RankOutcomes.of(own, wanted, engine.catalogue.size).ndcg.mean():.4f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--click-threshold", type=float)
    parser.add_argument("--home", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = options.home or Path(scratch)
        if not options.home:
            measured_fit(fit_arguments(options.folder, "csv", options.click_threshold), home)
        replay(options.folder, home)
        registry = Registry.at(home)
        with registry.fetched(registry.active()) as directory:
            engine = Engine(directory)
        if engine.schema.feedback != "rating" and engine.manifest.is_full_of_repeats:
            baskets(options.folder, engine)


if __name__ == "__main__":
    main()
