"""Judge each goal that has its measurements, and lay both out as Markdown."""

from collections.abc import Iterator, Sequence

from benchmarks.peers import report
from benchmarks.peers.goals import Goal
from benchmarks.peers.measure import Measurement
from benchmarks.trees.cases import COVERTYPE, SYNTHETIC
from benchmarks.trees.contenders import BEST, CATBOOST, EVERYONE, LIGHTGBM, NORMAL, QUICK
from benchmarks.trees.results import Results

LARGE = "flights", COVERTYPE, SYNTHETIC
COMMAND, FEWER_ROWS, MORE_ROWS = "the command", "two workers", "two workers, ten times the rows"
_LEGEND = """\
Each cell has the test error and the seconds. The error is 1 - AUC for two classes, 1 - accuracy for
more, and the RMSE over the target's deviation for values. Means are geometric."""


def goals(results: Results, tables: Sequence[str]) -> Iterator[Goal]:
    """Yield the goals that can be judged. Means are over `tables`."""
    # The most error and time, over those of a peer.
    for cases, who, peer, *bounds in (
        (tables, QUICK, LIGHTGBM, 1, 1),
        *(([name], QUICK, LIGHTGBM, 1, 0.5) for name in LARGE),
        (tables, NORMAL, LIGHTGBM, 0.89, 4),
        (tables, BEST, LIGHTGBM, 0.85, 0),
        (tables, BEST, CATBOOST, 0.93, 1),
        ([COVERTYPE], NORMAL, LIGHTGBM, 0, 1),
        ([COMMAND], NORMAL, LIGHTGBM, 0, 2),
    ):
        over = cases[0] if len(cases) == 1 else f"{len(cases)} tables"
        ratios = results.ratios(cases, who, peer) or ()
        for what, ratio, most in zip(("error", "time"), ratios, bounds, strict=False):
            if most:
                yield Goal(f"`{who}`: {what} over {peer}'s", ratio, "≤", most, "{:.3f}×", over)
    if made := results.of(COVERTYPE).get(NORMAL):
        yield Goal(f"`{NORMAL}`: accuracy", 1 - (made.error or 0), "≥", 0.97, "{:.2%}", COVERTYPE)
    few, many = (results.of(case).get(NORMAL) for case in (FEWER_ROWS, MORE_ROWS))
    if few and many and few.error and many.error:
        yield Goal("error", many.error / few.error, "≤", 1, "{:.4f}×", MORE_ROWS)
        yield Goal("time", many.seconds / few.seconds, "≤", 11, "{:.2f}×", MORE_ROWS)
        peak = many.largest_worker / 2**20
        yield Goal("a worker's peak memory", peak, "≤", 1024, "{:,.0f} MiB", MORE_ROWS)


def markdown(results: Results, tables: Sequence[str]) -> str:
    rows = [
        [case, *(cell(made[who]) if who in made else "" for who in EVERYONE)]
        for case, made in results.measurements.items()
    ]
    means = (results.ratios(tables, who, LIGHTGBM) for who in EVERYONE)
    cells = ("{:.3f}×, {:.2f}×".format(*pair) if pair else "" for pair in means)
    rows.append([f"Mean of {len(tables)} tables, over {LIGHTGBM}'s", *cells])
    judged = map(report.goal_row, goals(results, tables))
    parts = (
        results.setting,
        "\n".join(report.table(["Table", *EVERYONE], rows)),
        _LEGEND,
        "\n".join(report.table(["What", "Figure", "On", "Goal", ""], judged)),
    )
    return "\n\n".join(parts)


def cell(made: Measurement) -> str:
    return ("" if made.error is None else f"{made.error:.4f}, ") + f"{made.seconds:.3g} s"
