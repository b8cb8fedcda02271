"""A data set, and the steps to run on it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from numbers import Real
from os import PathLike, fspath
from typing import Any, TypeAlias

from pipeline.errors import InputError
from pipeline.settings.checks import columns, one_of, refusal, whole
from pipeline.settings.reading import Reading
from pipeline.settings.replay import Replay, name_of
from pipeline.settings.steps import Fit
from pipeline.settings.sweep import Sweep
from pipeline.system.redaction import shown

Frame: TypeAlias = Any  # a table that has Arrow's interface, or a Dask data frame


def is_frame(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "map_partitions")


@dataclass(frozen=True)
class Data:
    """These settings give a frame, or name a catalog entry, a path or a URL, and what to learn."""

    source: str | PathLike[str] | Frame | None = None
    _: KW_ONLY
    target: str | int | Sequence[str | int] | None = None
    task: str = "auto"
    rows: int | None = None
    weight: str | int | None = None
    groups: str | int | None = None
    test_data: str | PathLike[str] | Frame | None = None
    reading: Reading = field(default_factory=Reading)
    positive: str | float | None = None
    time: str | int | None = "auto"
    series: str | int | Sequence[str | int] | None = None
    exposure: str | int | None = None
    offset: str | int | None = None

    def __post_init__(self) -> None:
        for name in ("source", "test_data"):
            if isinstance(getattr(self, name), PathLike):
                object.__setattr__(self, name, fspath(getattr(self, name)))
            if not (isinstance(given := getattr(self, name), str | None) or is_frame(given)):
                raise refusal(self, name, "a catalog name, a path or a frame")
        for name in ("target", "series"):
            if not isinstance(getattr(self, name), str | int | None):
                columns(self, name)
        for name in ("weight", "groups", "time", "exposure", "offset"):
            if not isinstance(getattr(self, name), str | int | None):
                raise refusal(self, name, "a column's name or position")
        if self.time == "none":
            object.__setattr__(self, "time", None)
        if hasattr(self.positive, "item"):  # one of NumPy's
            object.__setattr__(self, "positive", self.positive.item())  # type: ignore[union-attr]
        if not isinstance(self.positive, str | int | float | None):
            raise refusal(self, "positive", "the label of a class")
        if self.groups is not None and self.test_data is not None:
            raise InputError("Both groups and test_data choose the test rows. Keep one of them.")
        if not isinstance(self.reading, Reading):
            raise refusal(self, "reading", "a Reading, such as Reading(header=False)")
        one_of(self, "task", "auto", "classification", "regression")
        whole(self, "rows", 1)

    @property
    def named_time(self) -> str | int | None:
        """The column that `time` names, if it names one."""
        return None if self.time == "auto" else self.time


@dataclass(frozen=True)
class Workflow:
    """Steps run in the order given, and each becomes a group of the result store.

    `added_steps` names steps that earlier editions of the workflow lacked, and `added_settings`
    those settings of a fit that they left out. A store that such an edition finished still counts
    as finished.
    """

    data: Data
    steps: Mapping[str, Fit | Replay | Sweep]
    _: KW_ONLY
    added_steps: Sequence[str] = ()
    added_settings: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.data, Data):
            raise refusal(self, "data", 'a Data, such as Data("abalone")')
        if not isinstance(self.steps, Mapping) or not self.steps:
            raise refusal(self, "steps", 'a dictionary, such as {"fit": Fit()}')
        for name, step in self.steps.items():
            if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
                raise InputError(
                    f"{name!r} cannot name a step. "
                    "Start with a letter, and use letters, digits, _ and -."
                )
            if not isinstance(step, Fit | Replay | Sweep):
                raise InputError(f"Step {name!r} is {step!r}. Make it a Fit, a Replay or a Sweep.")
            if isinstance(step, Fit) and step.start_from and len(self.steps) > 1:
                raise InputError(
                    f"Step {name!r} has start_from, so it reads the data as its stored fit did. "
                    "Run it in a workflow of its own."
                )
        for kind, known in ("steps", [*self.steps]), ("settings", [f.name for f in fields(Fit)]):
            added = getattr(self, f"added_{kind}")
            if not isinstance(added, list | tuple) or any(name not in known for name in added):
                raise refusal(self, f"added_{kind}", f"a list of names that are among the {kind}")
        named = self.data.exposure is not None or any(map(_names_loss, self.steps.values()))
        if self.data.task == "auto" and named:
            object.__setattr__(self, "data", replace(self.data, task="regression"))


def _names_loss(step: Fit | Replay | Sweep) -> bool:
    """Say whether a step has a fit with a named loss, which makes the task a regression."""
    if isinstance(step, Sweep):
        return isinstance(step.step, Fit) and set(step.values_of("loss")) != {"auto"}
    return isinstance(step, Fit) and step.loss != "auto"


def described(value: Any) -> Any:
    """Describe settings as JSON can hold them.

    A user's learner becomes its name, and a size that is left for the run to choose becomes None.
    """
    if isinstance(value, Workflow):
        return {"data": described(value.data), "steps": described(value.steps)}
    if isinstance(value, Data | Reading | Fit | Replay | Sweep):
        settings = {each.name: described(getattr(value, each.name)) for each in fields(value)}
        return settings | dict.fromkeys(value.open_sizes if isinstance(value, Fit) else ())
    if isinstance(value, Mapping):
        return {str(key): described(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [described(item) for item in value]
    if isinstance(value, bool | None):
        return value
    if isinstance(value, str | int):
        return shown(str(value)) if isinstance(value, str) else int(value)
    return float(value) if isinstance(value, Real) else name_of(value)
