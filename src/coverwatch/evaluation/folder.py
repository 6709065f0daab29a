"""Run folders."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coverwatch.errors import CoverwatchError
from coverwatch.evaluation.replay import Run

FILES = ("predictions.parquet", "alerts.jsonl", "summary.json", "report.html")


def claim(folder: Path, overwrite: bool) -> None:
    """Make sure, before the work is done, that a run can be written here and that nothing is lost by it."""
    if not overwrite and any((folder / name).exists() for name in FILES):
        raise CoverwatchError(f"{folder} already holds a run; choose another --out")
    folder.mkdir(parents=True, exist_ok=True)


def holds_synthetic_run(folder: Path) -> bool:
    try:
        return json.loads((folder / "summary.json").read_bytes())["synthetic"] is True
    except (OSError, ValueError, LookupError, TypeError):
        return False


def write_run(folder: Path, run: Run, summary: Mapping[str, Any], report: str) -> None:
    predictions, alerts, figures, page = (folder / name for name in FILES)
    run.predictions.write_parquet(predictions, metadata={"synthetic": json.dumps(summary["synthetic"])})
    alerts.write_text("".join(alert.model_dump_json() + "\n" for alert in run.alerts), encoding="utf-8")
    figures.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    page.write_text(report, encoding="utf-8")
