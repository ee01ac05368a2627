"""Render a bundle's report from the bundle's own files."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from reelrank.bundle import files
from reelrank.bundle.manifest import Manifest
from reelrank.bundle.verdict import Verdict
from reelrank_training.report import charts, figures, terms
from reelrank_training.summary import TRAINING_SUMMARY, TrainingSummary

_EPOCH = datetime.fromtimestamp(0, UTC)


def _utc(seconds: float, pattern: str = "%Y-%m-%d") -> str:
    return (_EPOCH + timedelta(seconds=seconds)).strftime(pattern)


def render(manifest: Manifest, summary: TrainingSummary, verdict: Verdict | None = None) -> str:
    templates = Environment(
        loader=PackageLoader("reelrank_training.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"utc": _utc, "number": format}
    return templates.get_template("report.html").render(
        manifest=manifest,
        schema=manifest.schema,
        summary=summary,
        verdict=verdict,
        verdict_table=figures.table(verdict.figures) if verdict else None,
        headlines=figures.headlines(summary.metrics),
        baselines=figures.against_baselines(summary.metrics),
        segments=figures.by_segment(summary.metrics),
        curves={name: charts.learning_curve(curve) for name, curve in summary.curves.items() if curve},
        calibration=charts.calibration(summary.calibration),
        field_bars=terms.by_field(summary.contributions),
        pair_bars=terms.by_pair(summary.contributions),
    )


def write_report(directory: Path) -> None:
    """For an unsealed bundle. Call it again after writing `files.VERDICT`, and the report shows that too."""
    summary = msgspec.json.decode((directory / TRAINING_SUMMARY).read_bytes(), type=TrainingSummary)
    judged = directory / files.VERDICT
    verdict = msgspec.json.decode(judged.read_bytes(), type=Verdict) if judged.exists() else None
    page = render(files.read_manifest(directory), summary, verdict)
    (directory / files.REPORT).write_text(page, encoding="utf-8")
