"""Turn a pickled estimator of an earlier format into the plain values of today's.

It lies apart from the store's migrations, since it may have to solve for a model.
"""

from dataclasses import replace

import numpy as np
import xarray as xr

from pipeline.api import pickles, target_columns
from pipeline.api.dense_sums import dense_alone
from pipeline.api.description import FitDescription
from pipeline.api.estimator_task import EstimatorTask
from pipeline.api.learning import EstimatorState, FittedState
from pipeline.data.column import Column
from pipeline.data.problem import Problem
from pipeline.data.table import Table
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Data, Fit, described
from pipeline.store.migrations import old_pickles, stores
from pipeline.store.schema import ESTIMATOR, SETTINGS, Plain, picked, taken
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.network import Network

# The parameters that were added since, with their defaults.
_BOTH: Plain = {
    **dict.fromkeys(["grids", "refine", "effort", "time_budget", "monotone"]),
    **dict.fromkeys(["test_fraction", "refit", "groups", "series", "offset", "text"]),
    "time": "auto",
}
_REGRESSOR: Plain = {
    **dict.fromkeys(["quantile", "tweedie_power", "exposure", "lags"]),
    **{"keep_wild": False, "loss": "auto", "horizon": "auto"},
}
_CLASSIFIER: Plain = {"threshold": None}


def upgraded(attributes: Plain) -> Plain:
    """Give an estimator's attributes. Those from before version 3 have no `version`."""
    if "version" in attributes and old_pickles.is_current(attributes):
        return {name: value for name, value in attributes.items() if name != "version"}
    added = _BOTH | (_CLASSIFIER if "class_weights" in attributes else _REGRESSOR)
    attributes = added | attributes | stores.sizes_left_out(attributes)
    if state := attributes.get("_state"):
        plain = dict(state) if isinstance(state, dict) else _plain(state)
        plain["model"] = plain["model"] and old_pickles.as_groups(plain["model"])
        plain = attributes["_state"] = _with_named_targets(plain, attributes.get("classes_"))
        if not plain["model"] and plain.get("strict_minimum"):
            plain["model"] = _with_least_error(plain)
    return attributes


def _with_named_targets(plain: Plain, classes: HostArray | None) -> Plain:
    """Name the targets and the classes, which went by their positions, and describe the fit."""
    count, labels = plain["targets"], target_columns.labels_of(classes)
    inputs = [Column(**picked(ESTIMATOR["column"], each)) for each in plain["columns"][:-count]]
    step = replace(Fit(**picked(SETTINGS["Fit"], plain["step"])), test_fraction=0)
    if labels and isinstance(weights := step.class_weights, dict):
        step = replace(step, class_weights={labels[int(c)]: w for c, w in weights.items()})
    names = [column.name for column in inputs]
    forms = target_columns.forms(names, (), count, classes)
    task = EstimatorTask.of(step, Data(time=None), names, forms, labels)
    columns, waiting = [*inputs, *(Column(**vars(form)) for form in forms)], {}
    if "rows" in plain:
        rows = waiting["rows"] = plain["rows"].copy()
        for place, form in enumerate(forms, len(inputs)):
            columns[place], rows[:, place] = target_columns.held(form, rows[:, place], labels)
    learned = len(plain["rows"]) if waiting else int(plain["target_moments"]["rows"])
    problem = replace(task.problem(Table(tuple(columns))), rows=learned)
    if plain["model"]:
        model = pickles.model(plain["model"])
        model[""]["outputs"] = "output", problem.output_labels
        plain = plain | {"model": pickles.of_model(model)}
    description = FitDescription.of(task, problem, _untested(problem), [])
    return (
        plain
        | waiting
        | {
            "step": described(step),
            "data": described(task.data),
            "classes": labels,
            "columns": [taken(ESTIMATOR["column"], column) for column in columns],
            "description": description.as_plain(),
        }
    )


def _untested(problem: Problem) -> xr.Dataset:
    """Make the group of a fit of which nothing is known but its rows."""
    counts = {"train_rows": problem.rows, "learned_rows": problem.rows, "test_rows": 0}
    return xr.Dataset(counts | {"seconds": np.nan}, {"output": problem.output_labels}).assign_attrs(
        problem.named_positive,
        method="fit",
        split="none",
        refit=False,
        made_of=["an estimator of an earlier release"],
        notes=[],
        peak_memory=None,
    )


def _with_least_error(plain: Plain) -> Plain:
    """Solve a layer's sums as version 1 did, when no two penalties counted as tied."""
    state = EstimatorState.restored(plain)
    assert isinstance(state, FittedState)
    assert state.sums
    solver, spectrum = state.sums.solver, state.sums.solver.finish(plain["gram"])
    penalties = selection.penalties(state.task.step, spectrum)
    errors = spectrum.cross_validated(penalties, spectrum)
    errors = errors.mean(axis=1, keepdims=True) if plain["classes"] else errors
    network = Network(solver.design, *spectrum.solve(penalties[errors.argmin(axis=0)]))
    return pickles.of_model(dense_alone(state.sums.blocks, network))


def _plain(state: object) -> Plain:
    """Describe the objects of version 1 as version 2 did."""
    old = old_pickles.attributes_of(state)
    predictor = old.get("first") or old.get("predictor")
    plain = {**old["task"], "model": predictor and old_pickles.flat_model(predictor)}
    if "table" in old:
        return plain | {"columns": old["table"]["columns"], "rows": old["table"]["held"]}
    blocks, design = old["blocks"], old["solver"]["design"]
    return plain | {
        "columns": blocks["raw"]["problem"]["table"]["columns"],
        "features": old_pickles.features_of(blocks["raw"]["features"]),
        "input_moments": blocks["inputs"],
        "target_moments": blocks["targets"],
        "precision": blocks["precision"],
        "factors": blocks["factors"],
        "warp": blocks["warp"],
        "layer": design["layer"],
        "shift": design["shift"],
        "gram": old["gram"],
        "sound": None,
        "strict_minimum": True,
    }
