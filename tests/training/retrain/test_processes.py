"""The command as a process: killed, stopped, run twice, and on a schedule."""

import signal

import pytest

from reelrank.errors import ConfigError
from reelrank_training.retrain.command import retrain
from reelrank_training.retrain.settings import Ending
from tests.training.retrain.installation import Job, as_events, logged

EVERY_SECOND = "* * * * * *"


def test_kill_9_at_each_stage_loses_nothing_and_leaves_the_active_version(site_on_each_store):
    site = site_on_each_store
    # Only the first two stages use the store, so just one store gets the slow ones and the rows for a trial.
    first, waiting = site.registry.active(), as_events(site.later_rows[: None if site.redis_url else 20])
    stages = [
        "Archiving",
        "Joining",
        *(["click model", "Judging", "Fitting on all"] if site.redis_url else []),
    ]
    for number, stage in enumerate(stages):
        site.log(*waiting[number :: len(stages)])
        with Job(site, lock_seconds=2) as job:
            job.until(stage)
        assert job.wait() == -signal.SIGKILL
        assert (site.registry.active(), site.registry.versions()) == (first, [first])
    if site.redis_url:
        with Job(site, lock_seconds=2) as job:
            job.until("Publishing")
        # This kill races with the promotion: either version may be active, but a whole one.
        assert site.engine().manifest.counts["rows"] in (3000, 3600)

    assert site.retrain() == Ending.DONE, site.output
    assert [run.outcome for run in site.registry.state().runs[: len(stages)]] == ["killed"] * len(stages)
    engine = site.engine()
    assert engine.manifest.counts["rows"] == 3000 + len(waiting)
    assert not site.with_store(lambda store: store.oldest_logged(1)).entries
    for one in waiting:
        assert (one.timestamp, one.item_id, one.rating) in engine.tables.user(one.user_id).history.entries()


def test_the_lock_keeps_a_second_run_out_and_sigterm_frees_it(site_on_each_store):
    site = site_on_each_store
    site.log(logged(1, 1))
    with Job(site, lock_seconds=600) as job:
        # Any earlier, it might be frozen inside a transaction of the embedded store.
        job.until("Joining")
        job.signal(signal.SIGSTOP)
        assert site.retrain(lock_seconds=0.1) == Ending.GAVE_WAY
        assert "holds the lock" in site.output
        job.signal(signal.SIGTERM)
        job.signal(signal.SIGCONT)
        assert job.wait() == 128 + signal.SIGTERM
    assert len(site.registry.versions()) == 1
    assert [run.outcome for run in site.registry.state().runs] == ["killed", "gave way"]
    assert site.with_store(lambda store: store.acquire("retrain", "next", 1))


def test_a_rejection_has_its_own_exit_code(site, tmp_path):
    items = site.with_own_files(tmp_path / "data").files.items
    items.write_text(items.read_text().replace("genres", "kinds"))
    with Job(site) as job:
        job.until("item.genres")
        assert job.wait() == 3


def test_the_schedule_outlives_a_failed_run_and_ends_on_sigterm(site):
    site.registry.write("archive/1.parquet", b"not parquet")
    with Job(site, "--ignore", "2020-01-01/2020-01-02", schedule=EVERY_SECOND) as job:
        job.until("sixth field as the seconds")
        job.until("The next three runs are at")
        assert job.lines[-1].count(",") == 2
        job.until("1.parquet is corrupt")
        site.registry.remove("archive/1.parquet")
        job.until("failed with exit code 1")
        job.until("ignored 0 events")
        job.until("Nothing new")
        job.process.terminate()
        assert job.wait() == 0
        # The pipe ends only once no child holds it.
        assert "Traceback" not in job.output.read()
    failed = site.registry.state().runs[0]
    assert failed.outcome == "failed" and "1.parquet is corrupt" in failed.reason


@pytest.mark.parametrize(
    "given",
    [
        {"schedule": "nightly"},
        {"schedule": ""},
        {"schedule": "0 0 30 2 *"},
        {"schedule": "61 * * * *"},
        {"share": 0},
        {"auto": True},
        {"accept": ["rows"], "schedule": "0 3 * * *"},
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_done(tmp_path, given):
    with pytest.raises(ConfigError, match=f"--{next(iter(given))}"):
        retrain(home=tmp_path / "home", **given)
    assert not (tmp_path / "home").exists()
