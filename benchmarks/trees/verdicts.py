"""Judge each goal by the measurements so far, and lay both out as Markdown."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from benchmarks.peers import report
from benchmarks.peers.goals import Goal
from benchmarks.trees import cases
from benchmarks.trees.cases import CATBOOST, LIGHTGBM, PEERS, STRONGER
from benchmarks.trees.results import BUDGETED, OURS, Results

# Shuffled, it rewards recalling a row's neighbours in time.
_FLATTERING = "elec"
_SHARE_TO_WIN = 9 / 11
_NAMES = {
    OURS: "Ours",
    BUDGETED: "Ours with a time budget",
    LIGHTGBM: "LightGBM",
    STRONGER: "Stronger LightGBM",
    CATBOOST: "CatBoost",
}
_LEGEND = """\
Each cell has the test error and the seconds. The error is 1 - AUC for two classes, 1 - accuracy for
more, and the RMSE over the target's deviation for values."""


class _UnmeasuredError(Exception):
    """A goal needs a measurement that has not been made."""


def judged(results: Results, tables: Sequence[str]) -> dict[str, list[Goal]]:
    """Give the goals under each heading. One that lacks a measurement has none."""
    rest = [name for name in tables if name != _FLATTERING]
    judges: dict[str, Callable[[Results], Iterator[Goal]]] = {
        "Error over LightGBM's": partial(_mean, tables, LIGHTGBM, 0.83),
        "Error over the stronger LightGBM's": partial(_mean, tables, STRONGER, 0.9),
        f"Without `{_FLATTERING}`, over LightGBM's": partial(_mean, rest, LIGHTGBM, 0.93),
        f"Without `{_FLATTERING}`, over CatBoost's": partial(_mean, rest, CATBOOST, 1),
        "Against LightGBM": partial(_wins, tables),
        f"`{cases.TIMED}` against the stronger LightGBM": _timed,
        "Covertype": _covertype,
        "Synthetic SUSY": _susy,
        "Ten times the rows of synthetic SUSY": _more_rows,
        **{f"`{name}`": partial(_other, name) for name in cases.OTHERS},
    }
    goals: dict[str, list[Goal]] = {}
    for heading, judge in judges.items():
        try:
            goals[heading] = list(judge(results))
        except _UnmeasuredError:
            goals[heading] = []
    return goals


def line(results: Results, case: str) -> str:
    """Say what has been measured on one case."""
    made = (
        f"{_NAMES[who]} {_cell(results, case, who)}" for who in _NAMES if who in results.of(case)
    )
    return f"{case}: {'; '.join(made)}"


def markdown(results: Results, goals: dict[str, list[Goal]]) -> str:
    contenders = [OURS, *PEERS, BUDGETED]
    measured = (
        [case, *(_cell(results, case, who) for who in contenders)] for case in results.measurements
    )
    verdicts: list[list[str]] = []
    for heading, some in goals.items():
        rows = [[f"{heading}: {what}", *cells] for what, *cells in map(report.goal_row, some)]
        verdicts += rows or [[heading, "", "", "", "not measured"]]
    parts = (
        results.setting,
        "\n".join(report.table(["Table", *(_NAMES[who] for who in contenders)], measured)),
        _LEGEND,
        "\n".join(report.table(["What", "Figure", "From", "Goal", ""], verdicts)),
    )
    return "\n\n".join(parts)


def _cell(results: Results, case: str, contender: str) -> str:
    made = results.of(case).get(contender)
    return f"{made.error:.4f}, {made.seconds:.1f} s" if made else ""


def _made(results: Results, case: str, contender: str) -> tuple[float, float]:
    """Give a contender's error and seconds."""
    if (made := results.of(case).get(contender)) is None or made.error is None:
        raise _UnmeasuredError
    return made.error, made.seconds


def _ratios(results: Results, names: Sequence[str], peer: str, us: str = OURS) -> dict[str, float]:
    """Divide our error by the peer's on each case. Two perfect scores are level."""
    if not names:
        raise _UnmeasuredError
    errors = {name: (_made(results, name, us)[0], _made(results, name, peer)[0]) for name in names}
    return {name: a / b if b else math.inf if a else 1.0 for name, (a, b) in errors.items()}


def _mean(tables: Sequence[str], peer: str, most: float, results: Results) -> Iterator[Goal]:
    mean = math.prod(_ratios(results, tables, peer).values()) ** (1 / len(tables))
    yield Goal("geometric mean", mean, "≤", most, "{:.3f}×", f"{len(tables)} tables")


def _wins(tables: Sequence[str], results: Results) -> Iterator[Goal]:
    ratios = _ratios(results, tables, LIGHTGBM)
    won, worst = sum(ratio < 1 for ratio in ratios.values()), max(ratios, key=ratios.__getitem__)
    least = round(_SHARE_TO_WIN * len(tables))
    yield Goal("tables won", won, "≥", least, "{:.0f}", f"{len(tables)} tables")
    yield Goal("worst ratio of errors", ratios[worst], "≤", 1.03, "{:.3f}×", f"`{worst}`")


def _timed(results: Results) -> Iterator[Goal]:
    name = cases.TIMED
    (_, ours), (_, theirs) = _made(results, name, OURS), _made(results, name, STRONGER)
    if ours <= theirs:
        yield Goal("time", ours / theirs, "≤", 1, "{:.2f}×", f"{ours:.1f} and {theirs:.1f} s")
        return
    _, budgeted = _made(results, name, BUDGETED)
    sides = f"{budgeted:.1f} and {theirs:.1f} s; {ours:.1f} s with no budget"
    yield Goal("time with a budget", budgeted / theirs, "≤", 1, "{:.2f}×", sides)
    ratio = _ratios(results, [name], STRONGER, BUDGETED)[name]
    yield Goal("error with a budget", ratio, "≤", 1, "{:.3f}×", "")


def _covertype(results: Results) -> Iterator[Goal]:
    error, seconds = _made(results, cases.COVERTYPE, OURS)
    yield Goal("accuracy", 1 - error, "≥", 0.95, "{:.2%}", "a random fifth")
    yield Goal("time", seconds, "≤", 90, "{:.1f} s", "")


def _susy(results: Results) -> Iterator[Goal]:
    ours, theirs = (1 - _made(results, cases.SUSY, who)[0] for who in (OURS, LIGHTGBM))
    sides = f"{ours:.5f} and {theirs:.5f}"
    yield Goal("AUC less LightGBM's", ours - theirs, "≥", -0.0005, "{:+.5f}", sides)


def _more_rows(results: Results) -> Iterator[Goal]:
    few, many = (_made(results, name, OURS)[1] for name in (cases.SUSY, cases.MORE_SUSY))
    yield Goal("time", many / few, "≤", 11, "{:.2f}×", f"{many:.1f} and {few:.1f} s")
    peak = results.of(cases.MORE_SUSY)[OURS].largest_worker
    yield Goal("a worker's peak memory", peak / 2**20, "≤", 1024, "{:,.0f} MiB", "")


def _other(name: str, results: Results) -> Iterator[Goal]:
    ratio = _ratios(results, [name], LIGHTGBM)[name]
    yield Goal("error over LightGBM's", ratio, "≤", 1, "{:.3f}×", "a random fifth")
