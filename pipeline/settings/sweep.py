"""A sweep runs a fit or a replay at every point of a grid of settings."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any

from pipeline.errors import InputError
from pipeline.settings.checks import is_between, one_of, refusal, whole
from pipeline.settings.replay import Replay
from pipeline.settings.steps import Fit

MAX_FITS = 100_000
MAX_REPLAYS = 2_000


@dataclass(frozen=True)
class Sweep:
    """A sweep runs `step` at every point of `grid`, with the seeds step.seed, step.seed + 1, ...

    An axis is a setting with a list of values, or any other name with {label: {setting: value}}.
    """

    step: Fit | Replay
    grid: Mapping[str, Iterable[Any] | Mapping[str, Mapping[str, Any]]]
    _: KW_ONLY
    repetitions: int = 1
    timed: bool = True
    plots: Sequence[tuple[str, str]] = ()
    quoted: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.step, Fit | Replay):
            raise refusal(self, "step", "a Fit(...) or a Replay(...)")
        if not isinstance(self.grid, Mapping):
            raise refusal(self, "grid", 'a dictionary, such as {"neurons": [100, 200]}')
        known = [setting.name for setting in fields(self.step)]
        object.__setattr__(self, "grid", {n: _axis(n, a, known) for n, a in self.grid.items()})
        whole(self, "repetitions", 1)
        one_of(self, "timed", True, False)
        if not all(isinstance(plot, tuple | list) and len(plot) == 2 for plot in self.plots):
            raise refusal(self, "plots", 'pairs of names, such as [("neurons", "rmse")]')
        self._check_quoted()
        most = MAX_FITS if isinstance(self.step, Fit) else MAX_REPLAYS
        if (count := math.prod(map(len, self.axes().values()))) > most:
            raise InputError(f"This sweep has {count:,} {self.unit}. Keep it to {most:,} or fewer.")
        varied = Counter(["seed"] * (self.repetitions > 1))
        for changes in self._changes():
            varied.update({setting for change in changes for setting in change})
        if twice := [setting for setting, axes in varied.items() if axes > 1]:
            raise InputError(
                f"Two axes of this sweep both set {twice[0]} (repetitions set seed). Keep one."
            )
        for cell in self.cells():  # building each checks it
            if cell.start_from or (isinstance(cell, Replay) and cell.predictions):
                raise InputError(
                    "A sweep keeps no predictions and no learners, so it takes neither predictions "
                    f"nor start_from. Run that point as a {type(cell).__name__}."
                )

    def __str__(self) -> str:
        return "sweep of " + " × ".join(f"{len(v)} {n}" for n, v in self.axes().items())

    @property
    def unit(self) -> str:
        return "fits" if isinstance(self.step, Fit) else "replays"

    def axes(self) -> dict[str, Sequence[Any]]:
        """Give the labels along each dimension of the result."""
        return {n: list(axis) for n, axis in self.grid.items()} | {
            "repetition": range(self.repetitions)
        }

    def cells(self) -> Iterator[Any]:
        """Yield the step for each point and repetition, in the row-major order of `axes`."""
        for point in itertools.product(*self._changes()):
            step = replace(self.step, **{k: v for change in point for k, v in change.items()})
            yield from (replace(step, seed=step.seed + r) for r in range(self.repetitions))

    def values_of(self, setting: str) -> list[Any]:
        """List what a setting is in `step`, and wherever an axis sets it."""
        changes = [vars(self.step), *itertools.chain(*self._changes())]
        return [change[setting] for change in changes if setting in change]

    def _check_quoted(self) -> None:
        sets = self.quoted.values() if isinstance(self.quoted, Mapping) else [None]
        if not all(
            isinstance(given, Mapping) and all(is_between(a, 0, 1 + 1e-9) for a in given.values())
            for given in sets
        ):
            raise refusal(self, "quoted", 'accuracies by data name, as in {"sea": {"kNN": 0.87}}')

    def _changes(self) -> list[Iterable[Mapping[str, Any]]]:
        """List, for each axis, the settings that each of its labels stands for."""
        return [
            axis.values() if isinstance(axis, Mapping) else [{name: value} for value in axis]
            for name, axis in self.grid.items()
        ]


def _axis(name: str, axis: Any, known: Sequence[str]) -> list[Any] | dict[str, dict[str, Any]]:
    if isinstance(axis, Mapping) and all(isinstance(v, Mapping) for v in axis.values()):
        checked: Any = {str(label): _plain(change) for label, change in axis.items()}
        settings = [setting for change in checked.values() for setting in change]
    else:
        listed = isinstance(axis, Iterable) and not isinstance(axis, str | Mapping)
        checked, settings = [_plain(value) for value in (axis if listed else [axis])], [name]
    if unknown := [setting for setting in settings if setting not in known]:
        raise InputError(f"A sweep cannot vary {unknown[0]!r}. Choose from: {', '.join(known)}.")
    if not checked or len(set(map(str, checked))) < len(checked):
        raise InputError(f"The axis {name!r} is empty or repeats a value. List each value once.")
    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError(f"{name!r} cannot name an axis. Use letters, digits and _.")
    return checked  # type: ignore[no-any-return]


def _plain(value: Any) -> Any:
    """Convert tuples, ranges and NumPy values to lists, dictionaries and Python's own numbers."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, range | list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
