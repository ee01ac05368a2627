"""Render a bundle's report from its own files. Any figure, contender or segment may be missing."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest, against_rules
from reelrank.bundle.verdict import Verdict
from reelrank_training.report import charts
from reelrank_training.summary import TRAINING_SUMMARY, TrainingSummary

Metrics = Mapping[str, Mapping[str, float]]
_EPOCH = datetime.fromtimestamp(0, UTC)


class Measure(NamedTuple):
    label: str
    meaning: str = ""
    pattern: str = ".3f"


_MEASURES = {
    "ndcg@10": Measure("NDCG@10", "Liked items near the top; higher is better"),
    "recall@10": Measure("Recall@10", "Liked items in the top ten; higher is better"),
    "coverage": Measure("Coverage", "Share of the catalogue in anyone's top ten", ".1%"),
    "ndcg@10, no history": Measure("NDCG@10 for new visitors", "Before their first event"),
    "ndcg@10, 1-4 rows": Measure("NDCG@10 after 1 to 4 events"),
    "ndcg@10, 5+ rows": Measure("NDCG@10 after 5 or more"),
    "auc": Measure("AUC", "A click scores above a non-click; 0.5 is chance"),
    "log_loss": Measure("Log loss", "Error of the probabilities; lower is better"),
    "ece": Measure("Calibration error", "Predicted against observed; lower is better"),
    "rmse": Measure("RMSE", "Error of the expected rating; lower is better"),
    "rows": Measure("Rows", pattern=",.0f"),
    "users": Measure("Users ranked", pattern=",.0f"),
    "moments": Measure("Rankings", pattern=",.0f"),
}
# The fields that are not columns of the user's files.
_FIELD_MEANINGS = {
    "user_id": "What the model learned of this one user",
    "item_id": "What the model learned of this one item",
    "time": "When the event took place",
    "history": "The items in the user's recent history",
    "last_item": "The item of the user's latest event",
    "activity": "How many events the user's recent history holds",
    "history_ratings": "The items in that history, each weighed by how well the user liked it",
    "recent_ratings": "How high the user has rated lately",
    charts.DEEP: "The neural network over all fields at once",
}
_SEGMENTS = ("warm", "cold_users", "cold_items")


class Table(NamedTuple):
    columns: list[str]
    # A measure, and its formatted value in each column.
    rows: list[tuple[Measure, list[str | None]]]


def table(metrics: Metrics) -> Table:
    present = {name for figures in metrics.values() for name in figures}
    rows = []
    for name in [*(known for known in _MEASURES if known in present), *sorted(present - set(_MEASURES))]:
        measure = _MEASURES.get(name, Measure(name))
        cells = [format(one[name], measure.pattern) if name in one else None for one in metrics.values()]
        rows.append((measure, cells))
    return Table([name.replace("_", " ").capitalize() for name in metrics], rows)


def against_baselines(metrics: Metrics) -> Table:
    return table({name: figures for name, figures in metrics.items() if name not in _SEGMENTS})


def by_segment(metrics: Metrics) -> Table:
    return table({name: metrics[name] for name in _SEGMENTS if name in metrics})


def _field_meanings(summary: TrainingSummary) -> dict[str, str]:
    present = {name for one in summary.contributions for name in one.fields or (charts.DEEP,)}
    return {name: meaning for name, meaning in _FIELD_MEANINGS.items() if name in present}


def _utc(seconds: float, pattern: str = "%Y-%m-%d") -> str:
    return (_EPOCH + timedelta(seconds=seconds)).strftime(pattern)


_TEMPLATES = Environment(
    loader=PackageLoader("reelrank_training.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"utc": _utc, "number": format}


def render(manifest: Manifest, summary: TrainingSummary, verdict: Verdict | None = None) -> str:
    return _TEMPLATES.get_template("report.html").render(
        manifest=manifest,
        schema=manifest.schema,
        summary=summary,
        verdict=verdict,
        measures=_MEASURES,
        verdict_table=table(verdict.figures) if verdict else None,
        against_rules=against_rules(manifest.replay),
        replay=table(manifest.replay),
        full_of_repeats=manifest.is_full_of_repeats,
        baselines=against_baselines(summary.metrics),
        segments=by_segment(summary.metrics),
        curves={name: charts.learning_curve(curve) for name, curve in summary.curves.items() if curve},
        calibration=charts.calibration(summary.calibration),
        field_meanings=_field_meanings(summary),
        field_bars=charts.by_field(summary.contributions),
        pair_bars=charts.by_pair(summary.contributions),
    )


def write_report(directory: Path) -> None:
    """For an unsealed bundle. Call it again after writing `files.VERDICT`, and the report shows that too."""
    summary = msgspec.json.decode((directory / TRAINING_SUMMARY).read_bytes(), type=TrainingSummary)
    judged = directory / files.VERDICT
    verdict = msgspec.json.decode(judged.read_bytes(), type=Verdict) if judged.exists() else None
    page = render(files.read_manifest(directory), summary, verdict)
    (directory / files.REPORT).write_text(page, encoding="utf-8")
