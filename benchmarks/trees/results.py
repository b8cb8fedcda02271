"""The measurements so far are kept in a JSON file, so that the benchmark can be run in pieces."""

import json
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.peers.measure import Measurement

OURS, BUDGETED = "ours", "budgeted"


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

    def forget(self, case: str, contenders: Collection[str]) -> None:
        for contender in contenders:
            self.of(case).pop(contender, None)

    def add(self, case: str, contender: str, measure: Callable[[], Measurement]) -> None:
        """Measure, unless that has been done, and save at once."""
        if contender in self.of(case):
            return
        made = measure()
        self.measurements.setdefault(case, {})[contender] = made
        if self.path:
            stored = {"setting": self.setting, "measurements": asdict(self)["measurements"]}
            draft = self.path.with_name(f"{self.path.name}.part")
            draft.write_text(json.dumps(stored, indent=1, default=str))
            draft.replace(self.path)
