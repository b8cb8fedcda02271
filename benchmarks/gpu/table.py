"""Write a run's main results as the Markdown that docs/performance.md takes."""

from collections.abc import Mapping
from typing import Any

from benchmarks.gpu.rig import Size


def markdown(records: Mapping[str, Mapping[str, Any]], size: Size) -> str:
    """`records` are the lines of results.jsonl, by their check."""
    figures = {name: record["figures"] for name, record in records.items()}
    card, same = figures.get("card", {}), [name for name in records if name.startswith("same-")]
    agreed = sum(records[name]["verdict"] == "passed" for name in same)
    steps = {f"`{name}`": own for name, own in figures.get("susy", {}).items() if name != "rows"}
    peer = f"XGBoost {figures.get('xgboost', {}).get('version', '')}".strip()
    rows = [_row(name, own) for name, own in steps.items()] or [
        _lacking("Ours", records.get("susy"))
    ]
    if (record := records.get("xgboost")) and record["verdict"] == "passed":
        rows.append(_row(f"{peer}, at its defaults", record["figures"]))
    else:
        rows.append(_lacking(peer, record))
    return "\n".join(
        [
            f"`python -m benchmarks.gpu` ran `workflows/susy.py` on {size.rows:,} synthetic rows,",
            f"on one {card.get('gpu', 'GPU')}.",
            f"Of {len(same)} comparisons with a CPU, {agreed} passed.",
            "",
            "| Step | Seconds | Score |",
            "| --- | --- | --- |",
            *rows,
            "",
        ]
    )


def _row(name: str, figures: Mapping[str, Any]) -> str:
    metric, title = ("auc", "AUC") if "auc" in figures else ("accuracy", "accuracy")
    return f"| {name} | {figures['seconds']:.2f} | {title} {figures[metric]:.4f} |"


def _lacking(name: str, record: Mapping[str, Any] | None) -> str:
    reasons = [*record["faults"], record["obstacle"]] if record else ["not asked for"]
    return f"| {name} | | Not measured: {'; '.join(filter(None, reasons))} |"
