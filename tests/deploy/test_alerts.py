"""Each alert fires on its own fault and on no other, by promtool."""

import json

import pytest
import yaml

from tests.deploy.tools import ROOT, output, tool

RULES = ROOT / "deploy/prometheus/alerts.yml"
ALERTS = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]
# One alert compares with the day before. Faults take up the last two hours.
CALM_MINUTES, FAULTY_MINUTES = 25 * 60, 120

# Healthy values. A counter's is its rise per minute.
GAUGES = {
    'up{job="reelrank"}': 1,
    "reelrank_store_up": 1,
    "reelrank_lost_writes": 0,
    "reelrank_model_error": 0,
    "reelrank_model_age_seconds": 86400,
    "reelrank_retrain_needs_attention": 0,
    "reelrank_event_backlog": 50_000,
}
COUNTERS = {
    'reelrank_requests_total{route="/rank",status="200"}': 1000,
    'reelrank_requests_total{route="/rank",status="503"}': 1,
    'reelrank_request_seconds_bucket{route="/rank",le="0.05"}': 1000,
    'reelrank_request_seconds_bucket{route="/rank",le="0.5"}': 1000,
    'reelrank_request_seconds_bucket{route="/rank",le="+Inf"}': 1000,
    'reelrank_stage_seconds_count{route="/rank",stage="score"}': 1000,
    'reelrank_degraded_total{route="/rank"}': 1,
    'reelrank_scored_total{version="v"}': 1000,
    'reelrank_unknown_total{feature="user_id"}': 100,
    'reelrank_probability_count{route="/rank"}': 1000,
    'reelrank_probability_sum{route="/rank"}': 700,
}
FAULTS = {
    None: {},
    "ReelrankDown": {'up{job="reelrank"}': 0},
    "ReelrankStoreDown": {"reelrank_store_up": 0},
    "ReelrankLostWrites": {"reelrank_lost_writes": 3},
    "ReelrankServerErrors": {'reelrank_requests_total{route="/rank",status="503"}': 30},
    "ReelrankDegradedReplies": {'reelrank_degraded_total{route="/rank"}': 50},
    "ReelrankSlowReplies": {'reelrank_request_seconds_bucket{route="/rank",le="0.05"}': 900},
    "ReelrankModelError": {"reelrank_model_error": 1},
    "ReelrankModelStale": {"reelrank_model_age_seconds": 8 * 86400},
    "ReelrankRetrainingStuck": {"reelrank_retrain_needs_attention": 1},
    "ReelrankEventBacklog": {"reelrank_event_backlog": 2_000_000},
    "ReelrankUnknownValues": {'reelrank_unknown_total{feature="user_id"}': 600},
    "ReelrankScoreShift": {'reelrank_probability_sum{route="/rank"}': 400},
}


def series(name, fault):
    healthy = (GAUGES | COUNTERS)[name]
    faulty = fault.get(name, healthy)
    if name in GAUGES:
        values = f"{healthy}x{CALM_MINUTES} {faulty}x{FAULTY_MINUTES}"
    else:
        values = f"0+{healthy}x{CALM_MINUTES - 1} {healthy * CALM_MINUTES}+{faulty}x{FAULTY_MINUTES}"
    return {"series": name, "values": values}


@pytest.mark.parametrize("alert", [None, *ALERTS])
def test_an_alert_fires_alone(alert, tmp_path):
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{CALM_MINUTES + FAULTY_MINUTES}m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    inputs = [series(name, FAULTS[alert]) for name in GAUGES | COUNTERS]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}
    suite = {"rule_files": [str(RULES)], "evaluation_interval": "10m", "tests": [case]}
    (tmp_path / "suite.yml").write_text(json.dumps(suite))
    assert "SUCCESS" in output(tool("promtool"), "test", "rules", tmp_path / "suite.yml")


def test_the_operations_page_explains_every_alert():
    page = (ROOT / "docs/operations.md").read_text()
    assert [alert for alert in ALERTS if f"| `{alert}` |" not in page] == []
