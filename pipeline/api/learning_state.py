"""Turn what an estimator has learned into the plain values that its pickle holds, and back."""

from dataclasses import replace

from pipeline.api import pickles
from pipeline.api.learning import (
    WEIGHT,
    DenseSums,
    Learned,
    Task,
    Waiting,
    all_training,
    least_squares,
)
from pipeline.api.pickles import Plain, of_object
from pipeline.data.blocks import Blocks
from pipeline.data.column import Column
from pipeline.data.features import Features
from pipeline.data.table import Table
from pipeline.hidden.layer import Layer
from pipeline.numerics.moments import Moments
from pipeline.settings import Fit, described
from pipeline.store.schema import ESTIMATOR, SETTINGS, VERSION, picked
from pipeline.terms.dense.algebra.design import Design
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.warp import Warp
from pipeline.terms.dense.scaled import ScaledBlocks


def as_plain(state: Learned | Waiting) -> Plain:
    """Describe a state. Its model is included if it has been solved for."""
    columns = state.columns
    if isinstance(state, Learned):  # the counts of a column's values would give the values away
        columns = [replace(c, levels=None, low=Column.low, high=Column.high) for c in columns]
    plain = {
        "version": VERSION,
        "step": described(state.task.step),
        "targets": state.task.targets,
        "classes": state.task.classes,
        "columns": [of_object(column, ESTIMATOR["column"]) for column in columns],
        "model": None if state.model is None else pickles.of_model(state.model),
    }
    if isinstance(state, Waiting):
        return plain | {"rows": state.table.held}
    if not (sums := state.sums):
        return plain
    blocks, design = sums.blocks, sums.solver.design
    return plain | {
        "features": list(blocks.raw.features),
        "input_moments": of_object(blocks.inputs, ESTIMATOR["moments"]),
        "target_moments": of_object(blocks.targets, ESTIMATOR["moments"]),
        "precision": blocks.precision,
        "factors": blocks.factors,
        "class_weights": getattr(blocks.objective, "class_weights", None),
        "warp": blocks.warp and of_object(blocks.warp, ESTIMATOR["warp"]),
        "layer": of_object(design.layer, ESTIMATOR["layer"]),
        "shift": design.shift,
        "gram": sums.gram,
        "sound": sums.sound,
    }


def restored(plain: Plain) -> Learned | Waiting:
    pickles.check_version(plain)
    task = Task(Fit(**picked(SETTINGS["Fit"], plain["step"])), plain["targets"], plain["classes"])
    columns = tuple(Column(**picked(ESTIMATOR["column"], each)) for each in plain["columns"])
    model = None if plain["model"] is None else pickles.model(plain)
    if "rows" in plain:
        columns += (WEIGHT,) * (plain["rows"].shape[1] - len(columns))
        return Waiting(task, Table(columns, held=plain["rows"]), model=model)
    if "layer" not in plain:
        return Learned(task, columns, None, model=model)
    problem = task.problem(table := Table(columns))
    blocks = ScaledBlocks(
        raw=Blocks(problem, Features.bound(plain["features"], columns), all_training(table)),
        objective=least_squares(problem, plain.get("class_weights")),
        inputs=Moments(**picked(ESTIMATOR["moments"], plain["input_moments"])),
        targets=Moments(**picked(ESTIMATOR["moments"], plain["target_moments"])),
        precision=plain["precision"],
        factors=plain["factors"],
        warp=plain["warp"] and Warp(**picked(ESTIMATOR["warp"], plain["warp"])),
    )
    solver = Exact(Design(Layer(**picked(ESTIMATOR["layer"], plain["layer"])), plain["shift"]))
    return Learned(
        task, columns, DenseSums(blocks, solver, plain["gram"], plain["sound"]), model=model
    )
