"""Turn a pickled estimator of an earlier format into the plain values of today's.

It lies apart from the store's migrations, since it may have to solve for a model.
"""

from pipeline.api import pickles
from pipeline.api.dense_sums import dense_alone
from pipeline.api.learning import EstimatorState, FittedState
from pipeline.store.migrations import old_pickles, stores
from pipeline.store.schema import Plain
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.network import Network

# The parameters that a classifier lacks.
_REGRESSOR = {"keep_wild": False, "loss": "auto", "quantile": None, "tweedie_power": None}
_CLASSIFIER = {"threshold": None}


def upgraded(attributes: Plain) -> Plain:
    """Give an estimator's attributes. Those from before version 3 have no `version`."""
    if "version" in attributes and old_pickles.is_current(attributes):
        return {name: value for name, value in attributes.items() if name != "version"}
    added = dict.fromkeys(["grids", "refine", "effort", "time_budget", "monotone"]) | (
        _CLASSIFIER if "class_weights" in attributes else _REGRESSOR
    )
    attributes = added | attributes | stores.sizes_left_out(attributes)
    if state := attributes.get("_state"):
        plain = attributes["_state"] = dict(state) if isinstance(state, dict) else _plain(state)
        if plain["model"]:
            plain["model"] = old_pickles.as_groups(plain["model"])
        elif plain.get("strict_minimum"):
            plain["model"] = _with_least_error(plain)
    return attributes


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
