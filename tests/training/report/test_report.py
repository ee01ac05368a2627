import re
from html.parser import HTMLParser

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from reelrank.bundle import files
from reelrank.bundle.verdict import Check, Verdict
from reelrank.features.schema import Schema
from reelrank.registry import Registry
from reelrank_training.evaluate.metrics import RowOutcomes
from reelrank_training.report import charts
from reelrank_training.report.page import render, write_report
from reelrank_training.summary import TRAINING_SUMMARY, Contribution, TrainingSummary
from reelrank_training.train.loop import CurvePoint

HOSTILE = '"><img src=x onerror=alert(1)>'


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.addresses, self._parts = [], [], []
        self.feed(source)
        self.text = " ".join(" ".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        if self.lasttag != "style":
            self._parts.append(data)


@pytest.fixture
def bundle(home):
    registry = Registry.at(home)
    with registry.fetched(registry.active()) as directory:
        yield directory


@pytest.fixture
def manifest(bundle):
    return files.read_manifest(bundle)


@pytest.fixture
def summary(bundle):
    return msgspec.json.decode((bundle / TRAINING_SUMMARY).read_bytes(), type=TrainingSummary)


def test_a_fit_leaves_a_self_contained_report(bundle, manifest):
    source = (bundle / files.REPORT).read_text(encoding="utf-8")
    page = Page(source)
    assert page.tags.count("svg") == 3
    assert "script" not in page.tags and page.addresses == ["data:,"]
    assert not re.search(r"url\(|@import", source)
    model, most_liked = manifest.metrics["model"], manifest.metrics["most_liked"]
    for text in (
        manifest.version,
        f"{model['ndcg@10']:.3f} {most_liked['ndcg@10']:.3f}",
        f"AUC {manifest.metrics['warm']['auc']:.3f}",
        f"Rows {manifest.counts['rows']:,}",
        "genres item list",
        "Ratings from 1 to 5; 4 or more is a click",
        "\N{MULTIPLICATION SIGN}",
    ):
        assert text in page.text


def test_the_figures_in_live_time_come_first(manifest, summary):
    replay = {
        "model": {"moments": 1200, "ndcg@10": 0.2, "ndcg@10, no history": 0.15},
        "buy_it_again": {"moments": 1200, "ndcg@10": 0.25},
    }
    page = render(
        replace(manifest, replay=replay, repeat_share=0.4), summary, Verdict(True, "Fine.", "v1", 1)
    )
    first = Page(page.split("<section>")[1]).text
    assert first.startswith("In live time A simple rule wins: buy it again has an NDCG@10 of 0.250")
    for text in (
        "Model Buy it again",
        "0.200 0.250",
        "NDCG@10 for new visitors",
        "1,200 1,200",
        "40% of the likes",
    ):
        assert text in first


def test_writing_it_again_adds_the_verdict(bundle):
    verdict = Verdict(False, "AUC fell.", "v1", 1200, {"candidate": {"auc": 0.5, "novel": 2}, "active": {}})
    (bundle / files.VERDICT).write_bytes(msgspec.json.encode(verdict))
    write_report(bundle)
    text = Page((bundle / files.REPORT).read_text(encoding="utf-8")).text
    assert "Gate: rejected AUC fell. Compared with v1 on 1,200 rows." in text
    assert "novel 2.000" in text


def test_a_verdict_shows_the_allowance_that_let_a_worse_figure_pass(manifest, summary):
    checks = (
        Check("older", "auc", 0.712, 0.715, 0.003, 0.008),
        Check("live", "ndcg@10", 0.3, 0.2, -0.1, 0.01),
    )
    text = Page(render(manifest, summary, Verdict(True, "No worse.", "v1", 1200, checks=checks))).text
    assert "AUC On older rows 0.7120 0.7150 0.0030 0.0080" in text
    assert "NDCG@10 In live time 0.3000 0.2000 No worse 0.0100" in text


def test_text_from_the_data_stays_text(manifest, summary):
    summary = replace(
        summary,
        data=replace(summary.data, notes=(HOSTILE,)),
        contributions=[Contribution((HOSTILE,), 1)],
    )
    fields = (replace(manifest.layout.item[0], name=HOSTILE),)
    manifest = replace(manifest, layout=replace(manifest.layout, item=fields))
    page = Page(render(manifest, summary, Verdict(True, HOSTILE, "v1", 1)))
    assert "img" not in page.tags
    assert page.text.count(HOSTILE) == 4


@pytest.mark.parametrize("feedback", ["click", "positive"])
def test_missing_parts_are_left_out(manifest, summary, feedback):
    manifest = replace(manifest, schema=Schema((), feedback, timed=False), replay={})
    bare = replace(
        summary,
        data=replace(summary.data, period=None),
        curves={"click": [CurvePoint(1, 0.7, 0.7)], "retrieval": []},
        calibration=[],
        metrics={},
        contributions=[Contribution(("user_id",), 0)],
    )
    page = Page(render(manifest, bare))
    assert page.tags.count("svg") == 1
    assert "No timestamps" in page.text and "Too few rows" in page.text
    assert not re.search(r"RMSE|Ratings|What matters|Gate|In live time|\b(None|nan)\b", page.text)


@pytest.mark.parametrize("values", [[0, 0], [0.7, 0.7], [0.6931, 0.6933], [0, 0.025], [1.7, 1.97], [-3, 4e4]])
def test_an_axis_covers_its_values_with_few_ticks(values):
    axis = charts.Axis.covering(values)
    assert 2 <= len(axis.ticks) <= 8
    assert all(0 <= axis.share(value) <= 1 for value in values)


@pytest.mark.parametrize("click_rate", [0.002, 0.03, 0.4])
def test_the_calibration_plot_spreads_its_rows_at_any_click_rate(click_rate):
    rng = np.random.default_rng(0)
    chances = rng.uniform(0, 2 * click_rate, 50_000)
    unrated = np.full(len(chances), np.nan)
    bins = RowOutcomes(rng.random(len(chances)) < chances, chances, unrated, unrated).calibration_bins()
    assert [one.rows for one in bins] == [5000] * 10
    chart = charts.calibration(bins)
    assert chart.across == chart.up
    assert chart.x(chart.dots[-1].x) - chart.x(chart.dots[0].x) > chart.width / 2


def test_every_field_that_is_no_column_is_explained(bundle, manifest, summary):
    source = (bundle / files.REPORT).read_text(encoding="utf-8")
    explained = set(re.findall(r"<dt>([^<]+)</dt>", source.partition('class="glossary"')[2]))
    columns = {name for feature in manifest.schema.features for name in (feature.name, feature.key)}
    derived = {name for one in summary.contributions for name in one.fields} - columns
    assert "last_item" in derived and derived <= explained


def test_a_field_gets_its_own_term_and_half_of_its_pairs():
    found = [Contribution(("a",), 1), Contribution(("a", "b"), 4), Contribution((), 0.5)]
    assert [bar[:2] for bar in charts.by_field(found)] == [("a", 3), ("b", 2), ("deep part", 0.5)]
    assert [bar.size for bar in charts.by_pair(found)] == [4]
