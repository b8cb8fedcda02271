"""A kind of neuron is a record of how it is drawn, evaluated and tried by the search."""

import functools
import importlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from pipeline.numerics.arrays import Array, HostArray
from pipeline.settings import Fit, Step
from pipeline.settings.kinds import NEURONS, listed

if TYPE_CHECKING:
    from pipeline.numerics.vectors import Vector

# In place, this turns a tile of drives (rows × columns) into outputs, plus each column's offset.
Activate = Callable[[HostArray, HostArray], None]


class Drives(NamedTuple):
    """These are the drawn parameters of a layer, whose neurons `Layer` defines."""

    weights: HostArray  # inputs × neurons
    bias: HostArray
    gamma: float = 0.0


def elementwise(function: Callable[..., object]) -> Activate:
    """Activate with a function that takes `out=`, as NumPy's do."""

    def activate(tile: HostArray, offset: HostArray) -> None:
        function(tile, out=tile)
        if offset.any():
            tile += offset

    return activate


def each_scheme(step: Fit, _gammas: Sequence[float]) -> Iterable[Fit]:
    """Offer the search sparse weights and dense ones."""
    return [replace(step, weights=scheme) for scheme in ("ternary", "gaussian")]


def each_gamma(step: Fit, gammas: Sequence[float]) -> Iterable[Fit]:
    """Offer the search each of its bandwidths, unless the step sets one."""
    offered = [step.gamma] if step.gamma else gammas
    return [replace(step, weights="gaussian", gamma=gamma) for gamma in offered]


@dataclass(frozen=True, kw_only=True)
class Neuron:
    """This describes a kind of neuron, as its module's `NEURON`. `Layer` defines the drive."""

    activate: Activate
    cuda: str  # the same function, as a C++ expression of `real drive`
    # The same function of a `Vector`, for the CPU's fused loop. Without it, fits use `activate`.
    vector: Callable[["Vector"], "Vector"] | None = None
    # The layers that the search compares for this kind, from a step and the bandwidths on offer.
    variants: Callable[[Fit, Sequence[float]], Iterable[Fit]] = each_scheme
    # These replace the usual drawing: for a count of inputs, and from a sample of training rows.
    blind: Callable[[Step, int], Drives] | None = None
    piloted: Callable[[Fit, Array], Drives] | None = None
    # Whether the size of an input's weights says how much the input matters.
    weights_show_relevance: bool = True
    # A kind that also sees the mean of a stream so far gives its outputs with this, from the drives
    # of the rows and of the means. Its `cuda` finds the drive of the mean in `*held`.
    with_running_mean: Callable[[HostArray, HostArray], HostArray] | None = None

    @staticmethod
    @functools.cache
    def named(name: str) -> "Neuron":
        """Load the record of a kind that `settings/kinds.py` lists."""
        entry = listed(NEURONS, name, "neurons")
        neuron: Neuron = importlib.import_module(f"{__package__}.{entry.module}").NEURON
        return neuron
