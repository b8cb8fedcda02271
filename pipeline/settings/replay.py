"""These are the settings of a replay, which learns from a table as if it were a stream."""

import math
from dataclasses import dataclass
from os import PathLike
from typing import ClassVar

from pipeline.errors import InputError
from pipeline.settings import durations
from pipeline.settings.checks import between, one_of, refusal, store_path, whole
from pipeline.settings.kinds import NEURONS
from pipeline.settings.steps import Step

MAX_BUDGET = 4096
MAX_WINDOW = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Replay(Step):
    """Predict, score and then learn each row in file order, training the last layer only."""

    _ACTIVATIONS: ClassVar[tuple[str, ...]] = tuple(n for n in NEURONS if NEURONS[n].replays)

    neurons: int = 256
    activation: str = "relu"
    max_neurons: int | None = None
    scaling: str = "running"
    inset: float = 0.0
    warm_up: int | None = None
    learner: object = "auto"
    recent_labels: bool = True
    loss: str | None = None
    update: str = "classical"
    rate: float | None = None
    momentum: float | None = None
    delay: int | str = 0
    window: int = 1000
    fading: float = 0.999
    start_from: str | PathLike[str] | None = None
    partition_rows: int | None = None
    predictions: bool = False
    overlap: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_layer()
        self._check_learner()
        self._check_descent()
        if not isinstance(self.delay, str):
            whole(self, "delay", 0)
        elif self.duration is None:
            raise refusal(self, "delay", "a number of rows, or a duration such as 90s, 6h or 2d")
        whole(self, "window", 1, MAX_WINDOW)
        between(self, "fading", 0, 1)
        whole(self, "partition_rows", 1)
        whole(self, "overlap", 0)
        if self.overlap and not self.start_from:
            raise InputError(
                "overlap counts rows that a stored learner has learned. "
                "Set start_from, or leave it out."
            )

    @property
    def lag(self) -> int:
        """The rows that are predicted between a row and its label. `delay` counts as River does."""
        return 0 if isinstance(self.delay, str) else max(self.delay - 1, 0)

    @property
    def duration(self) -> float | None:
        """The seconds between a row and its label, unless `delay` is a number of rows."""
        return durations.seconds(self.delay) if isinstance(self.delay, str) else None

    @property
    def budget(self) -> int:
        return self.max_neurons or self.neurons

    @property
    def is_ours(self) -> bool:
        return isinstance(self.learner, str)

    @property
    def learner_name(self) -> str:
        return self.learner if isinstance(self.learner, str) else name_of(self.learner)

    @property
    def has_centres(self) -> bool:
        return NEURONS[self.activation].draws == "centres"

    @property
    def needs_range(self) -> bool:
        unscaled_centres = self.scaling == "none" and self.has_centres
        return self.is_ours and (self.scaling == "range" or unscaled_centres)

    def _check_layer(self) -> None:
        whole(self, "max_neurons", max(self.neurons, 1), MAX_BUDGET)
        one_of(self, "scaling", "running", "range", "none")
        if self.inset != 0:
            between(self, "inset", 0, 0.5, "0 or more, and below 0.5")
            if not self.has_centres or self.scaling == "running":
                raise InputError(
                    "inset is for RBF centres that are spread over the inputs' range. "
                    "Set activation=rbf and scaling=range or none, or leave it out."
                )
        whole(self, "warm_up", 2 * self.needs_range)

    def _check_learner(self) -> None:
        learner = self.learner
        is_model = hasattr(learner, "learn_one") and hasattr(learner, "predict_one")
        if isinstance(learner, type) or not (is_model or callable(learner)):
            expected = "auto, poster, or an object with predict_one and learn_one"
            if not self.is_ours or learner not in ("auto", "poster"):
                raise refusal(self, "learner", expected)
        store_path(self, "start_from")
        if self.start_from and not self.is_ours:
            raise InputError(
                "A store holds no code, so a learner of your own cannot continue from one. "
                "Leave out start_from."
            )

    def _check_descent(self) -> None:
        one_of(self, "loss", None, "cross_entropy", "squared")
        one_of(self, "update", "classical", "decay")
        between(self, "rate", 0, math.inf)
        if self.momentum not in (None, 0):
            between(self, "momentum", 0, math.nextafter(1, 2), "from 0 to 1")
        given = [name for name in ("loss", "rate", "momentum") if getattr(self, name) is not None]
        given += ["update"] * (self.update == "decay")
        if given and self.learner != "poster":
            raise InputError(
                f"learner={self.learner_name} has no {given[0]} to set. "
                "Leave it out, or set learner=poster."
            )
        if self.momentum == 1 and self.update == "classical":
            raise InputError(
                "Classical momentum of 1 never forgets a step, so training diverges. "
                "Lower it, or set update=decay, under which the poster's settings work."
            )


def name_of(learner: object) -> str:
    return getattr(learner, "__name__", type(learner).__name__)
