"""Run folders."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coverwatch.errors import CoverwatchError
from coverwatch.evaluation.replay import Run

FILES = ("predictions.parquet", "alerts.jsonl", "summary.json", "report.html")


def check_free(folder: Path, overwrite: bool) -> None:
    """Make sure, before the work is done, that nothing is lost by writing a run here."""
    if not overwrite and any((folder / name).exists() for name in FILES):
        raise CoverwatchError(f"{folder} already holds a run; choose another --out")


def holds_synthetic_run(folder: Path) -> bool:
    try:
        return json.loads((folder / "summary.json").read_bytes())["synthetic"] is True
    except (OSError, ValueError, LookupError, TypeError):
        return False


def write_run(folder: Path, run: Run, summary: Mapping[str, Any], report: str) -> None:
    predictions, alerts = (folder / name for name in FILES[:2])
    run.predictions.write_parquet(predictions, metadata={"synthetic": json.dumps(summary["synthetic"])})
    alerts.write_text("".join(alert.model_dump_json() + "\n" for alert in run.alerts), encoding="utf-8")
    _write_summary(folder, summary, report)


def write_comparison(folder: Path, summary: Mapping[str, Any], report: str) -> None:
    """A single run that this replaces must not leave its predictions beside the new figures."""
    for name in FILES[:2]:
        (folder / name).unlink(missing_ok=True)
    _write_summary(folder, summary, report)


def _write_summary(folder: Path, summary: Mapping[str, Any], report: str) -> None:
    figures, page = (folder / name for name in FILES[2:])
    figures.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    page.write_text(report, encoding="utf-8")
