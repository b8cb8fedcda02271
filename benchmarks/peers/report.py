"""The results of the comparisons so far, as JSON and as Markdown."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.peers.goals import Goal
from benchmarks.peers.measure import Measurement

_LEGEND = """\
Memory is the peak resident size of all of a contender's processes together: for us, the workers and
the one that holds the client and scheduler. Error is the test MSE of a fit, or the share of a
stream's rows that were predicted wrongly."""


@dataclass(frozen=True)
class Result:
    """One comparison's. `setting` names the scale and the machine."""

    setting: str
    versions: dict[str, str]
    goals: list[Goal]
    measurements: dict[str, Measurement]

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1, default=str))

    @classmethod
    def read(cls, path: Path) -> "Result":
        stored = json.loads(path.read_text())
        goals = [Goal(**goal) for goal in stored["goals"]]
        measurements = {name: Measurement(**m) for name, m in stored["measurements"].items()}
        return cls(stored["setting"], stored["versions"], goals, measurements)


def markdown(results: dict[str, Result]) -> str:
    goals = (goal_row(goal) for result in results.values() for goal in result.goals)
    contenders = (
        [comparison, name, *_measurement(measurement)]
        for comparison, result in results.items()
        for name, measurement in result.measurements.items()
    )
    headers = ["Comparison", "Contender", "Seconds", "Memory, GB", "Largest worker, GB", "Error"]
    parts = (
        *{result.setting for result in results.values()},
        "\n".join(table(["What", "Figure", "From", "Goal", ""], goals)),
        "\n".join(table(headers, contenders)),
        _LEGEND,
    )
    return "\n\n".join(parts) + "\n"


def goal_row(goal: Goal) -> list[str]:
    figure, bound = map(goal.style.format, (goal.figure, goal.bound))
    return [goal.what, figure, goal.sides, f"{goal.sign} {bound}", "met" if goal.met else "MISSED"]


def _measurement(m: Measurement) -> list[str]:
    worker = f"{m.largest_worker / 1e9:.2f}" if m.largest_worker else ""
    error = "" if m.error is None else f"{m.error:.5f}"
    return [f"{m.seconds:.2f}", f"{m.memory / 1e9:.2f}", worker, error]


def table(headers: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    for row in (headers, ["---"] * len(headers), *rows):
        yield f"| {' | '.join(row)} |"
