"""What a retrain makes of two kinds of ordinary traffic, on real ratings.

    python -m benchmarks.ordinary_traffic HOME SPLIT {impressions,loud-user}

SPLIT is a folder with train.csv, test.csv and items.csv. HOME has a fit of it, and is retrained in place.
"""

import argparse
import csv
import json
import random
from pathlib import Path

from tests.harness import Server, event, run

VISITORS, CLICK_RATE, BATCH = 675, 0.04, 500


def read_rows(path: Path) -> list[dict]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def impressions(server: Server, split: Path, rng: random.Random) -> list[dict]:
    """A list for each visitor, with clicks at random."""
    events, users = [], sorted({row["user_id"] for row in read_rows(split / "test.csv")})
    for user in rng.sample(users, min(VISITORS, len(users))):
        reply = server.rank(user_id=user, k=10)
        for place, item in enumerate(reply["items"], 1):
            kinds = ["impression", "click"][: 1 + (rng.random() < CLICK_RATE)]
            about = {"request_id": reply["request_id"], "position": place}
            events += [event(user, item["item_id"], kind, **about) for kind in kinds]
    return events


def loud_user(server: Server, split: Path, rng: random.Random) -> list[dict]:
    """One user rates every item at random, and the others post the test part."""
    rows, items = read_rows(split / "test.csv"), read_rows(split / "items.csv")
    ratings = [float(row["rating"]) for row in rows]
    scale = sorted(set(ratings))
    return [
        *(event("loud", item["item_id"], rating=rng.choice(scale)) for item in items),
        *(event(row["user_id"], row["item_id"], rating=own) for row, own in zip(rows, ratings, strict=True)),
    ]


CASES = {"impressions": impressions, "loud-user": loud_user}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("split", type=Path)
    parser.add_argument("case", choices=CASES)
    options = parser.parse_args()

    def evaluate(moment: str) -> None:
        # The loud user's case trains on the test part, so only the gate's figures mean anything there.
        if options.case == "impressions":
            done = run("reelrank-train", "evaluate", options.split / "test.csv", "--json", home=options.home)
            print(moment, json.loads(done.stdout)["model"], flush=True)

    evaluate("Before:")
    with Server(options.home) as server:
        events = CASES[options.case](server, options.split, random.Random(0))
        for start in range(0, len(events), BATCH):
            server.send(*events[start : start + BATCH])
    done = run("reelrank-train", "retrain", check=False, timeout=None, home=options.home, impression_wait=0)
    print(f"{done.stdout}{done.stderr}Exit code: {done.returncode}", flush=True)
    evaluate("After:")


if __name__ == "__main__":
    main()
