"""Draw error against time, both over those of LightGBM at its defaults."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from benchmarks.trees.contenders import CATBOOST, EFFORTS, FORESTS, LIGHTGBM
from benchmarks.trees.results import Results
from benchmarks.trees.verdicts import LARGE

_LINES = {"Ours": EFFORTS, "LightGBM, by trees": tuple(FORESTS), "CatBoost": (CATBOOST,)}


def draw(results: Results, tables: Sequence[str], path: Path) -> None:
    panels = {f"Geometric mean of {len(tables)} tables": tables} | {name: [name] for name in LARGE}
    figure = Figure(figsize=(10, 7), layout="constrained")
    for place, (title, cases) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(2, 2, place, title=title, xscale="log")
        for label, line in _LINES.items():
            points = {who: at[::-1] for who in line if (at := results.ratios(cases, who, LIGHTGBM))}
            axes.plot(*([at[i] for at in points.values()] for i in (0, 1)), "o-", label=label)
            for who, at in points.items():
                axes.annotate(who.rpartition("-")[2], at, (4, 4), textcoords="offset points")
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        axes.margins(0.15)
        axes.grid(alpha=0.3, which="both")
    figure.axes[0].legend()
    figure.suptitle(results.setting)
    figure.supxlabel("time of fit, over that of LightGBM's defaults")
    figure.supylabel("test error, over that of LightGBM's defaults")
    figure.savefig(path, dpi=90)
