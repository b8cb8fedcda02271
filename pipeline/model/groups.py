"""Write a model as the groups of a store, and read it back. docs/store.md gives their layout."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from pipeline.data.column import Column, Form
from pipeline.errors import InputError
from pipeline.model import evidence, histories
from pipeline.model.evidence import Evidence
from pipeline.model.intervals import Intervals
from pipeline.model.model import Fallback, Model
from pipeline.numerics.arrays import HostArray
from pipeline.objectives import objective
from pipeline.store.model_groups import HISTORY, LEARNER, Groups, below, nested
from pipeline.terms import term

_PLAIN = "without_history"


def written(model: Model, columns: Sequence[Column], outputs: HostArray) -> Groups:
    """Lay out a model of a table with these columns. `outputs` are its classes or its targets."""
    groups = {name: each.variables(columns) for name, each in model.terms.items()}
    for name, group in groups.items():  # a dense term may give the one score of two classes
        if group.sizes.get("output", len(outputs)) != len(outputs):
            groups[name] = group.rename_dims(output="score")
    read, intercept = model.positions, model.intercept * np.ones(model.objective.width)
    root = xr.Dataset({"outputs": ("output", outputs), "intercept": ("score", intercept)})
    root.update(model.objective.arrays())
    if model.intervals:
        groups["intervals"] = model.intervals.variables(columns)
        read += model.intervals.positions
    if model.evidence:
        groups[evidence.GROUP] = model.evidence.variables(columns)
    if fallback := model.fallback:
        own = written(fallback.model, columns, outputs)
        known = fallback.known if fallback.names is None else np.array(fallback.names, object)
        root["known_ids"], root.attrs["ids"] = ("known_id", known), columns[fallback.position].name
        groups |= nested("fallback", own)
        read += fallback.model.intervals.positions if fallback.model.intervals else []
    if (history := model.history) and model.without_history:
        names = [column.name for column in columns]
        own = written(model.without_history.model, columns, outputs)
        groups |= {HISTORY: histories.variables(history, names)} | nested(_PLAIN, own)
        source = history.lags.source
        read += [source.time, *source.series, *map(names.index, own[""].attrs["inputs"])]
    inputs = [columns[position] for position in dict.fromkeys(read)]
    root.attrs |= {
        "objective": model.objective.name,
        "terms": list(model.terms),
        "inputs": [column.name for column in inputs],
        "inputs_with_gaps": [column.name for column in inputs if column.gaps],
    }
    return {"": root} | groups


def read(groups: Groups, forms: Sequence[Form]) -> Model:
    """Make the model again, for a table with these columns."""
    root, names = groups[""], [form.name for form in forms]
    if lacking := set(root.attrs["inputs"]) - set(names):
        raise InputError(
            f"The model takes {min(lacking)!r}, which no table has. Fit without noise_inputs."
        )
    arrays, fallback = term.values(root), None
    if LEARNER in groups:
        from pipeline.model.served import ServedLearner  # only a replay needs its loops

        served = ServedLearner.stored(groups[LEARNER], forms)
        kind = objective.named("softmax" if served.learner.classes else "squared")
        return Model({LEARNER: served}, kind(root.sizes["output"]))
    chosen = objective.named(root.attrs["objective"]).stored(root.sizes["output"], arrays)
    if "ids" in root.attrs:
        form, known = forms[position := names.index(root.attrs["ids"])], arrays["known_ids"]
        texts = known.tolist() if form.text else None
        codes = known if texts is None else np.array([form.code(text) for text in texts])
        fallback = Fallback(position, codes, texts, read(below("fallback", groups), forms))
    terms = {name: term.named(name).stored(groups[name], forms) for name in root.attrs["terms"]}
    intervals = Intervals.stored(groups["intervals"], forms) if "intervals" in groups else None
    model = Model(terms, chosen, arrays["intercept"], intervals, fallback)
    if evidence.GROUP in groups:
        model = replace(model, evidence=Evidence.stored(groups[evidence.GROUP], forms))
    if HISTORY not in groups:
        return model
    history, other = histories.stored(groups[HISTORY], names), read(below(_PLAIN, groups), forms)
    return model.with_history(history, other)
