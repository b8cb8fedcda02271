"""The measurements so far are kept in a JSON file, so that the benchmark can be run in pieces."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.peers.measure import Measurement

_TINY = 1e-12  # stands for an error of 0, so that two perfect scores are level


@dataclass(frozen=True)
class Results:
    setting: str  # the scale and the machine
    path: Path | None
    # By case, then by contender.
    measurements: dict[str, dict[str, Measurement]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Results":
        stored = json.loads(path.read_text())
        measurements = {
            case: {contender: Measurement(**m) for contender, m in made.items()}
            for case, made in stored["measurements"].items()
        }
        return cls(stored["setting"], path, measurements)

    def of(self, case: str) -> dict[str, Measurement]:
        return self.measurements.get(case, {})

    def ratios(self, cases: Sequence[str], who: str, peer: str) -> tuple[float, float] | None:
        """Give the geometric means of error and of time over a peer's, if all were measured."""
        if not cases or not all({who, peer} <= self.of(case).keys() for case in cases):
            return None
        pairs = [(self.of(case)[who], self.of(case)[peer]) for case in cases]
        errors = math.prod((a.error or _TINY) / (b.error or _TINY) for a, b in pairs)
        times = math.prod(a.seconds / b.seconds for a, b in pairs)
        return errors ** (1 / len(cases)), times ** (1 / len(cases))

    def add(self, case: str, contender: str, made: Measurement) -> None:
        """Keep a measurement, and save at once."""
        self.measurements.setdefault(case, {})[contender] = made
        if self.path:
            stored = {"setting": self.setting, "measurements": asdict(self)["measurements"]}
            draft = self.path.with_name(f"{self.path.name}.part")
            draft.write_text(json.dumps(stored, indent=1, default=str))
            draft.replace(self.path)
