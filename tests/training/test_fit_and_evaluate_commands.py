"""`reelrank-train fit` and `evaluate`, as processes."""

import json

import pytest

from reelrank.registry import Registry
from tests.harness import SCRIPTS, Process, environment, free_port, run, wait_until
from tests.synthetic import write_csv
from tests.training.fits import read_rows


@pytest.fixture(scope="module")
def test_file(movies, tmp_path_factory):
    rows = read_rows(movies.test)
    cold_users = [row | {"user_id": f"new-{row['user_id']}"} for row in rows[:40]]
    cold_items = [row | {"item_id": f"new-{row['item_id']}"} for row in rows[40:70]]
    return write_csv(tmp_path_factory.mktemp("test") / "test.csv", cold_users + cold_items + rows[70:])


def evaluate(test, home):
    return json.loads(run("reelrank-train", "evaluate", test, "--json", home=home).stdout)


@pytest.fixture(scope="module")
def figures(test_file, new_home):
    return evaluate(test_file, new_home())


def test_evaluate_shows_cold_users_and_items_apart(figures, test_file, home):
    assert figures["version"] == Registry.at(home).active()
    assert set(figures["model"]) == {
        *("rows", "auc", "log_loss", "ece", "rmse"),
        *("users", "ndcg@10", "recall@10", "coverage"),
    }
    assert figures["model"]["rows"] == len(read_rows(test_file))
    assert (figures["cold_users"]["rows"], figures["cold_items"]["rows"]) == (40, 30)
    assert figures["warm"]["rows"] == figures["model"]["rows"] - 70
    assert figures["warm"]["log_loss"] < figures["cold_users"]["log_loss"]
    assert figures["model"]["ndcg@10"] > figures["most_liked"]["ndcg@10"]


def test_evaluate_prints_the_same_figures_as_a_table(figures, test_file, home):
    table = run("reelrank-train", "evaluate", test_file, home=home).stdout
    for text in ("most liked", "cold users", "cold items", f"{figures['model']['auc']:.4f}"):
        assert text in table


def test_evaluate_counts_the_rows_that_the_model_was_trained_on(figures, movies, test_file, home, tmp_path):
    trained = write_csv(tmp_path / "trained.csv", read_rows(movies.ratings)[:25])
    done = run("reelrank-train", "evaluate", test_file, trained, "--json", home=home)
    assert (figures["trained_rows"], json.loads(done.stdout)["trained_rows"]) == (0, 25)
    assert "warning: the model was trained on 25 of" in done.stderr


def test_a_dry_run_shows_the_reading_and_writes_nothing(movies, tmp_path):
    shown = run("reelrank-train", *movies.fit_arguments, "--dry-run", home=tmp_path / "home").stdout
    for text in ("its name", "of the rows repeat", '[data.columns]\nuser_id = "user_id"', 'genres = "list"'):
        assert text in shown
    assert list(tmp_path.iterdir()) == []


def test_a_dry_run_needs_no_log(movies, tmp_path):
    done = run("reelrank-train", "fit", "--items", movies.items, "--dry-run", home=tmp_path / "home")
    assert 'genres = "list"' in done.stdout


def test_evaluate_without_a_model_says_to_fit_one(test_file, tmp_path):
    done = run("reelrank-train", "evaluate", test_file, home=tmp_path, check=False)
    assert done.returncode == 1
    assert "fit" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_killed_fit_leaves_the_active_version(movies, home, tmp_path):
    registry = Registry.at(home)
    before = registry.state(), registry.versions()
    (tmp_path / "long.toml").write_text("[model]\nepochs = 3000\n")
    command = [SCRIPTS / "reelrank-train", *movies.fit_arguments, "--config", tmp_path / "long.toml"]
    with Process() as fitting:
        fitting.launch(command, tmp_path / "fit.log", environment(home=home))
        wait_until(lambda: "click model" in fitting.log, seconds=300)
    assert (registry.state(), registry.versions()) == before
    with registry.fetched(registry.active()) as verified:
        assert (verified / "manifest.json").exists()


def test_two_processes_publish_one_bundle_of_equal_quality(movies, figures, test_file, tmp_path):
    launch = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free_port()]
    done = run("torchrun", *launch, "-m", "reelrank_training", *movies.fit_arguments, home=tmp_path)
    registry = Registry.at(tmp_path)
    assert registry.versions() == [registry.active()]
    assert done.stdout.count("is active") == 1
    together = evaluate(test_file, tmp_path)["model"]
    for name in ("auc", "log_loss", "rmse", "ndcg@10"):
        assert together[name] == pytest.approx(figures["model"][name], abs=0.02)
