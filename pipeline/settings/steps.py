"""These are the settings that every step has, and those of a fit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from numbers import Integral
from os import PathLike
from typing import Any, ClassVar

from pipeline.errors import InputError
from pipeline.settings.checks import (
    between,
    columns,
    is_between,
    one_of,
    refusal,
    store_path,
    whole,
)
from pipeline.settings.defaults import Default, DefaultFloat, DefaultInt, DefaultText, is_given
from pipeline.settings.distances import checked_distance, checked_lags
from pipeline.settings.kinds import NEURONS, OBJECTIVES, SOLVERS
from pipeline.settings.thresholds import Threshold, checked_threshold

MAX_NEURONS = 1_000_000
MAX_GRIDS = 10_000
MAX_FOLDS = 100
MAX_LEVELS = 99
# Iterating stops within this share of the least error, where nobody asked for the exact model.
ROUGH_EXCESS = 5e-4
_PLAIN: dict[str, Any] = {
    "weights": "gaussian",
    "scaling": "standard",
    "solver": "exact",
    "precision": "float32",
}


@dataclass(frozen=True, kw_only=True)
class Step:
    """Fits and replays share these settings: the inputs, the random layer and the arithmetic."""

    _ACTIVATIONS: ClassVar[tuple[str, ...]]
    _WEIGHTS: ClassVar[tuple[str, ...]] = ("gaussian", "orthogonal", "binary", "ternary")
    _PRECISIONS: ClassVar[tuple[str, ...]] = ("float32", "float64")

    inputs: Sequence[str | int] | None = None
    neurons: int = 1000
    activation: str = "sigmoid"
    weights: str = "gaussian"
    gamma: float | None = None
    linear: bool = True
    precision: str = "float32"
    seed: int = 0

    def __post_init__(self) -> None:
        if self.inputs is not None:
            columns(self, "inputs")
        for name in (each.name for each in fields(self) if isinstance(each.default, bool)):
            one_of(self, name, True, False)
        whole(self, "neurons", 0 if self.linear else 1, MAX_NEURONS)
        one_of(self, "activation", *self._ACTIVATIONS)
        one_of(self, "weights", *self._WEIGHTS)
        one_of(self, "precision", *self._PRECISIONS)
        whole(self, "seed", 0)
        self._check_neuron()

    def _check_neuron(self) -> None:
        if self.gamma is not None:
            between(self, "gamma", 0, 10_000)
            takers = [n for n in self._ACTIVATIONS if n in NEURONS and NEURONS[n].takes_gamma]
            if self.activation not in takers and not self.activation == self.weights == "auto":
                raise InputError(
                    "gamma is for RBF neurons and others with a bandwidth. "
                    f"Set activation={' or '.join(takers)}, or leave it out."
                )
        draws = self.activation != "auto" and NEURONS[self.activation].draws
        if draws and self.weights not in ("gaussian", "auto"):
            raise InputError(
                f"{self.activation} neurons have {draws}, not {self.weights} weights. Drop one."
            )


@dataclass(frozen=True, kw_only=True)
class Fit(Step):
    """Train an extreme learning machine on the training rows and score it on the test rows."""

    _ACTIVATIONS = ("auto", *(name for name, entry in NEURONS.items() if entry.fits))
    _WEIGHTS = ("auto", *Step._WEIGHTS, "pairs")
    _PRECISIONS = ("auto", *Step._PRECISIONS)

    neurons: int = DefaultInt(1000)
    activation: str = "auto"
    weights: str = "auto"
    precision: str = "auto"
    scaling: str = "auto"
    plasticity: str | float | None = None
    solver: str = "auto"
    time_budget: float | None = None
    convergence: float | None = None
    sketch: str = DefaultText("auto")
    rank: int | str = DefaultInt(200)
    tolerance: float = DefaultFloat(0.01)
    oversampling: int = DefaultInt(10)
    power_iterations: int = DefaultInt(0)
    penalty: float | None = None
    loo_rows: int | str = DefaultInt(16_384)
    class_weights: str | Mapping[str | float, float] | None = None
    probabilities: bool = False
    threshold: Threshold | None = None
    noise_inputs: int = 0
    test_fraction: float | None = None
    test_rows: int | None = None
    tf32: bool = False
    grids: int | str | None = None
    refine: int = DefaultInt(0)
    test_after: str | float | date | None = None
    folds: int | None = None
    keep_wild: bool = False
    loss: str = "auto"
    effort: str = DefaultText("normal")
    refit: bool | None = None
    monotone: Mapping[str, int] | None = None
    lags: str | int | Sequence[str | int] | None = None
    horizon: str | int = "auto"
    quantile: float | Sequence[float] = DefaultFloat(0.5)
    tweedie_power: float = DefaultFloat(1.5)
    start_from: str | PathLike[str] | None = None

    def __post_init__(self) -> None:
        for each in fields(self):
            if isinstance(each.default, Default) and getattr(self, each.name) is None:
                object.__setattr__(self, each.name, each.default)
        super().__post_init__()
        one_of(self, "scaling", "auto", "standard", "robust")
        self._check_plasticity()
        self._check_solver()
        one_of(self, "effort", "quick", "normal", "best")
        one_of(self, "refit", None, True, False)
        self._check_budget()
        self._check_classes()
        self._check_monotone()
        whole(self, "grids", 0, MAX_GRIDS, word="auto")
        whole(self, "noise_inputs", 0, 10_000)
        self._check_loss()
        if self.tf32 and self.precision == "float64":
            raise InputError("tf32 rounds float32 products. Leave out tf32, or precision.")
        self._check_split()
        self._check_lags()
        self._check_start()

    @property
    def searches(self) -> bool:
        """Whether the layer is to be chosen on the data."""
        return self.weights == "auto" and self.neurons > 0

    @property
    def wanted_grids(self) -> int | str:
        """The number of grids, or auto. A fit that names its weights or solver must ask for any."""
        if self.grids is not None:
            return self.grids
        return "auto" if self.searches and self.solver == "auto" else 0

    @property
    def calibrates(self) -> bool:
        """Whether class probabilities are calibrated, as grids and moved decisions need them."""
        return self.probabilities or bool(self.wanted_grids or self.class_weights or self.threshold)

    @property
    def chooses_threshold(self) -> bool:
        """Whether the held-back rows have a say in the threshold."""
        return isinstance(self.threshold, str | Mapping)

    def check_threshold(self, classes: int | None) -> None:
        """Refuse a threshold for any task but one of two classes."""
        if self.threshold and classes != 2:
            task = f"there are {classes}" if classes else "this is regression"
            cure = "use class_weights" if classes else "set task=classification"
            raise InputError(f"threshold is for two classes, and {task}. Leave it out, or {cure}.")

    @property
    def levels(self) -> tuple[float, ...]:
        """The levels of `quantile`, rising."""
        return tuple(self.quantile) if isinstance(self.quantile, Sequence) else (self.quantile,)

    @property
    def sums_claims(self) -> bool:
        """Whether its loss is one for heavy tails, whose largest targets belong in the total."""
        return self.loss in ("poisson", "gamma", "tweedie")

    def objective(self, classes: int | None, exposed: bool = False) -> str:
        """Name the objective for so many classes, or for a regression with or without exposure."""
        if classes and self.loss != "auto":
            raise InputError(
                f"loss={self.loss} is for regression. Set task=regression, or drop it."
            )
        if not classes:
            return self.loss if self.loss != "auto" else "poisson" if exposed else "squared"
        return "indicators" if not self.calibrates else "logistic" if classes == 2 else "softmax"

    @property
    def chooses_all(self) -> bool:
        """Whether it leaves the kind of layer and the solver wholly open."""
        named = any(map(is_given, (self.gamma, self.plasticity, self.penalty)))
        return self.searches and self.activation == self.solver == "auto" and not named

    @property
    def grows(self) -> bool:
        """Whether the dense layer's size is the trainer's to choose, by the work that it may do."""
        limited = self.time_budget or is_given(self.effort)
        open_ = self.solver == "auto" and not is_given(self.neurons)
        return open_ and bool(limited or (self.chooses_all and self.wanted_grids))

    @property
    def open_sizes(self) -> list[str]:
        """The sizes that were left out, and that solver="auto" is therefore free to choose."""
        sizes = ("neurons", "rank", "refine") if self.solver == "auto" else ()
        return [name for name in sizes if not is_given(getattr(self, name))]

    @property
    def allowed_excess(self) -> float:
        return self.convergence or (ROUGH_EXCESS if self.solver == "auto" else 1e-5)

    @property
    def activations(self) -> list[str]:
        """The kinds of neuron that this fit may end with, given its other settings."""
        if self.activation != "auto" or not self.searches:
            return [self.settled().activation]
        adapted = self.plasticity not in (None, "off")
        return [
            name
            for name, kind in NEURONS.items()
            if kind.searched
            and (kind.takes_gamma or not self.gamma)
            and (kind.plastic or not adapted)
        ]

    def settled(self) -> "Fit":
        """Give each setting that is still `auto` its plainest value, and drop the time budget."""
        plain: dict[str, Any] = _PLAIN | {"activation": "rbf" if self.gamma else "sigmoid"}
        open_ = {name: value for name, value in plain.items() if getattr(self, name) == "auto"}
        return replace(self, **open_, neurons=int(self.neurons), time_budget=None)

    def _check_loss(self) -> None:
        one_of(self, "loss", "auto", *(name for name, offered in OBJECTIVES.items() if offered))
        between(self, "tweedie_power", 1, 2)
        given: Any = self.quantile
        levels = given if isinstance(given, list | tuple) else [given]
        if not (0 < len(levels) <= MAX_LEVELS and all(is_between(each, 0, 1) for each in levels)):
            expected = f"a number above 0 and below 1, or a list of up to {MAX_LEVELS} of them"
            raise refusal(self, "quantile", expected)
        if is_given(given):
            first, *others = sorted(set(map(float, levels)))
            object.__setattr__(self, "quantile", (first, *others) if others else first)
        for name, loss in ("quantile", "quantile"), ("tweedie_power", "tweedie"):
            if getattr(self, name) != getattr(Fit, name) and self.loss != loss:
                raise InputError(f"{name} is for loss={loss}. Set that, or leave {name} out.")

    def _check_split(self) -> None:
        whole(self, "folds", 2, MAX_FOLDS)
        if self.folds and self.time_budget:
            raise InputError("time_budget cannot plan for folds. Leave out one of them.")
        if self.test_fraction != 0 or self.test_fraction is False:
            between(self, "test_fraction", 0, 1, "a share from 0 to below 1")
        whole(self, "test_rows", 1)
        if isinstance(self.test_after, date) or type(self.test_after).__name__ == "datetime64":
            object.__setattr__(self, "test_after", str(self.test_after))
        if isinstance(self.test_after, Integral):  # it may be a year, or a date such as 20250630
            whole(self, "test_after", -(2**63))
        elif not isinstance(self.test_after, str | None):
            between(self, "test_after", -math.inf, math.inf, "a date or a number")
        ways = ("test_fraction", "test_rows", "test_after")
        if len(given := [name for name in ways if getattr(self, name) is not None]) > 1:
            raise InputError(f"Both {given[0]} and {given[1]} are set. Keep one of them.")

    def _check_start(self) -> None:
        store_path(self, "start_from")
        if self.start_from and self.folds:
            raise InputError(
                "folds compares fits from the beginning, and start_from goes on. Keep one of them."
            )

    def _check_lags(self) -> None:
        if self.lags is not None and not (isinstance(self.lags, str) and self.lags == "auto"):
            object.__setattr__(self, "lags", checked_lags(self.lags))

        if self.lags and self.noise_inputs:
            raise InputError("noise_inputs cannot go with lags. Leave out one of them.")
        if self.horizon == "auto":
            return
        object.__setattr__(self, "horizon", checked_distance(self.horizon, "horizon"))
        if self.lags is None:
            raise InputError("horizon says which lags are known. Set lags=auto, or leave it out.")

    def _check_plasticity(self) -> None:
        if self.plasticity in (None, "off"):
            return
        if self.plasticity not in ("random", "cv"):
            expected = "off, random, cv, or a mean above 0.001 and at most 1"
            between(self, "plasticity", 0.001, math.nextafter(1, 2), expected)
        if self.weights == "pairs":
            raise InputError(
                "Pairs of rows set each slope and bias, as plasticity would. Drop one."
            )
        if self.gamma or not (self.activation == "auto" or NEURONS[self.activation].plastic):
            raise InputError(
                "Plasticity inverts the activation, so it needs sigmoid neurons. "
                "Set plasticity=off or activation=sigmoid."
            )

    def _check_solver(self) -> None:
        one_of(self, "solver", *SOLVERS)
        solver = SOLVERS[self.solver]
        between(self, "convergence", 0, 1)
        one_of(self, "sketch", "auto", "gaussian", "fjlt", "srht", "sparse")
        whole(self, "rank", 1, word="auto")
        if solver.needs_rank and self.rank == "auto":
            raise InputError(
                f"solver={self.solver} keeps `rank` neurons. Give a number, or use solver=trop to "
                "have the count chosen."
            )
        between(self, "tolerance", 0, 1)
        whole(self, "oversampling", 0)
        whole(self, "power_iterations", 0, 20)
        whole(self, "refine", 0, 1000)
        whole(self, "loo_rows", 1, word="all")
        if self.penalty is not None:
            between(self, "penalty", 0, math.inf, "above 0. For no penalty, use solver=pinv")
            if not solver.penalised:
                raise InputError(
                    f"solver={self.solver} has no penalty. Leave it out, or use exact or trop."
                )

    def _check_budget(self) -> None:
        if self.time_budget is None:
            return
        between(self, "time_budget", 0, math.inf, "a number of seconds above 0")
        unplanned = self.plasticity == "cv" or self.loo_rows == "all"
        if self.solver != "auto" or is_given(self.neurons) or unplanned:
            raise InputError(
                "time_budget chooses the solver and the number of neurons, and cannot plan for "
                "plasticity=cv or loo_rows=all. Leave those out, or time_budget."
            )

    def _check_monotone(self) -> None:
        if (given := self.monotone) is None:
            return
        if not (isinstance(given, Mapping) and all(sign in (1, -1) for sign in given.values())):
            raise refusal(self, "monotone", 'columns with 1 or -1, as in {"age": 1, "price": -1}')
        object.__setattr__(self, "monotone", {str(name): int(s) for name, s in given.items()})
        if given and (is_given(self.neurons) or not self.wanted_grids):
            raise InputError(
                "Only grids can be monotone, so such a fit has no dense layer. Leave out neurons, "
                "weights, solver and grids=0, or else monotone."
            )

    def _check_classes(self) -> None:
        given = self.class_weights
        if isinstance(given, Mapping) and all(is_between(w, 0, math.inf) for w in given.values()):
            object.__setattr__(self, "class_weights", {str(c): float(w) for c, w in given.items()})
        elif given not in (None, "balanced"):
            raise refusal(self, "class_weights", 'balanced, or weights above 0 as in {"yes": 5}')
        if self.threshold is not None:
            object.__setattr__(self, "threshold", checked_threshold(self.threshold))
            if given:
                raise InputError("threshold and class_weights both move the decision. Keep one.")
