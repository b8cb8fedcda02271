"""A training record says how a fit ended, and what a user should be told about that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import xarray as xr

from pipeline.terms.dense.algebra import mean_search
from pipeline.objectives.calibration import Calibration
from pipeline.terms.dense.algebra.missed import Missed
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.algebra.selection import Solution
from pipeline.data import sentinels
from pipeline.terms.dense.outliers import Outliers
from pipeline.system.passes import Handle
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers.solver import Solver
from pipeline.model import datasets
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit, is_given

_RANK_SETTINGS = ("oversampling", "power_iterations", "rank", "refine", "sketch", "tolerance")


@dataclass(frozen=True)
class Training:
    step: Fit  # as it ran, with nothing left to `auto`
    blocks: ScaledBlocks
    solution: Solution
    means: mean_search.MeanSearch | None
    missed: Missed | None = None
    loo_rows: int = 0
    # After each pass of the preconditioned solver, also where the exact one then took over.
    excesses: Sequence[float] = ()
    refined: bool = False  # whether its preconditioner was made again, in float64
    outliers: Outliers = field(default_factory=Outliers)
    abandoned: str | None = None  # the solver that gave up, if the step's took over from one
    fold_grams: Handle | None = None  # to the Gram matrix of each fold's test rows
    sample: HostArray | None = None  # of the training rows, with the table's own columns
    held_back: bool = False  # whether such rows chose the penalty, in place of leave-one-out error

    @property
    def cross_validation(self) -> str:
        if self.held_back:
            return "none: the errors are on held-back rows, as the rows belong together"
        return Solver.named(self.step.solver).validation(self)

    def model(self, calibration: Calibration | None) -> xr.Dataset:
        return model_arrays(self.solution.model, self.blocks, calibration)

    def doubts(self) -> list[str]:
        """List what an estimator should warn of in its rows, which must still be readable."""
        raw = self.blocks.raw
        return [*self.outliers.notes(raw), *sentinels.notes(raw.problem, from_file=False)]

    def notes(self, used: bool = True) -> Iterator[str]:
        """Yield the notes. How the solver fared matters only if the model `used` its result."""
        yield from self.outliers.notes(self.blocks.raw)
        step, solution, read = self.step, self.solution, Solver.named(self.step.solver).reads
        given = [name for name in _RANK_SETTINGS if is_given(getattr(step, name))]
        if unused := [name for name in given if name not in read]:
            yield f"solver={step.solver} ignores {', '.join(unused)}. Set solver=compressive."
        if not used:
            return
        yield from Solver.named(self.abandoned or step.solver).notes(self)
        if solution.limited_by_rounding():
            cure = "Set precision=float64" if step.precision == "float32" else "Use solver=pinv"
            yield (
                f"The penalty is as small as {step.precision} rounding allows, and the error was "
                f"still falling. {cure} to see if that limits this model."
            )


def model_arrays(
    model: Network, blocks: ScaledBlocks, calibration: Calibration | None
) -> xr.Dataset:
    """Lay out a fitted model for the store, with H's shift and the targets' scale folded in."""
    dataset = datasets.network(
        model.design.layer,
        model.beta * blocks.target_scale,
        blocks.unscaled(model.intercept - model.design.shift @ model.beta),
        blocks.raw.features,
        datasets.outputs(blocks.raw.problem),
    ).assign(
        input_mean=("feature", blocks.inputs.mean),
        input_scale=("feature", blocks.inputs.scale),
        input_min=("feature", blocks.inputs.low),
        input_max=("feature", blocks.inputs.high),
    )
    if blocks.warp:
        dataset["input_gain"] = "feature", blocks.warp.gain
        dataset["input_reach"] = "feature", blocks.reach
        if blocks.warp.bend is not None:
            for part, values in zip(("centre", "width", "mean"), blocks.warp.bend, strict=True):
                dataset[f"bend_{part}"] = "feature", values
    if blocks.raw.problem.classes:
        dataset.attrs["link"] = "calibrated" if calibration else "linear"
    if blocks.class_weights is not None:
        dataset["class_weight"] = "output", blocks.class_weights
    if calibration:
        terms = {"term": datasets.labels(["linear", "log"])}
        dataset["calibration_slope"] = xr.DataArray(calibration.slopes, terms)
        dataset["calibration_bias"] = "output", calibration.bias
    return dataset
