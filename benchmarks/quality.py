"""The figures of svd, fm and deepfm on one split, with default settings.

    python -m benchmarks.quality DATA_PATH [--models deepfm] [--seed N]

DATA_PATH is a folder with train.csv and test.csv, and maybe items.csv and users.csv. Anything else that
`fit` reads, such as a MovieLens folder, is split here: each user's last fifth by time is the test part.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.training_scale import measured_fit
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources
from tests.harness import run

TEST_SHARE = 0.2
FIGURES = {"auc": "AUC", "log_loss": "Log loss", "ece": "ECE", "rmse": "RMSE", "ndcg@10": "NDCG@10"}


def _write(table: pa.Table, path: Path) -> None:
    """As a user would have saved it: bare column names, and no empty columns."""
    table = table.select([name for name in table.column_names if table[name].null_count < len(table)])
    pq.write_table(table.rename_columns([name.split(".", 1)[-1] for name in table.column_names]), path)


def split_by_time(data: Path, folder: Path, click_threshold: float | None) -> None:
    dataset = load(Sources(str(data), click_threshold=click_threshold))
    if not dataset.schema.timed:
        raise SystemExit(f"{data} has no timestamps; pass a folder with train.csv and test.csv")
    unused = {"rating": ["clicked"], "click": ["rating"], "positive": ["rating", "clicked"]}
    rows = dataset.interactions.drop_columns(unused[dataset.schema.feedback])
    rows = rows.sort_by([("user_id", "ascending"), ("timestamp", "ascending")])
    counts = np.asarray(rows["user_id"].value_counts().field("counts"))
    first_test_rows = np.cumsum(counts) - (counts * TEST_SHARE).astype(int)
    is_test = np.arange(len(rows)) >= first_test_rows.repeat(counts)
    parts = {"train": rows.filter(~is_test), "test": rows.filter(is_test)}
    for name, table in (parts | {"items": dataset.items, "users": dataset.users}).items():
        if table.num_columns > 1:
            _write(table, folder / f"{name}.parquet")


def fit_arguments(folder: Path, suffix: str, click_threshold: float | None) -> list[object]:
    arguments: list[object] = ["fit", folder / f"train.{suffix}"]
    for side in ("items", "users"):
        if (path := folder / f"{side}.{suffix}").exists():
            arguments += [f"--{side}", path]
    return arguments + ([] if click_threshold is None else ["--click-threshold", click_threshold])


def _line(name: str, figures: dict[str, float], seconds: str = "") -> str:
    cells = [f"{figures[key]:.4f}" if key in figures else "" for key in FIGURES]
    return f"| {' | '.join([name, *cells, seconds])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA_PATH")
    parser.add_argument("--models", nargs="+", default=["svd", "fm", "deepfm"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--click-threshold", type=float)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, suffix = options.data, "csv"
        if not (folder / "train.csv").exists():
            folder, suffix = Path(temporary), "parquet"
            split_by_time(options.data, folder, options.click_threshold)
        arguments = [*fit_arguments(folder, suffix, options.click_threshold), "--seed", options.seed]

        print(f"| Model | {' | '.join(FIGURES.values())} | Fit, CPU s |\n|{' --- |' * (len(FIGURES) + 2)}")
        for model in options.models:
            home = Path(temporary, model)
            cost = measured_fit([*arguments, "--model", model], home)
            done = run("reelrank-train", "evaluate", folder / f"test.{suffix}", "--json", home=home)
            metrics = json.loads(done.stdout)
            print(_line(model, metrics["model"], f"{cost.cpu_seconds:.0f}"), flush=True)
        print(_line("Most liked", metrics.get("most_liked", {})))


if __name__ == "__main__":
    main()
