"""Assemble the whole ONNX model: inputs by column, the sum of the terms, and the outputs."""

import json
from collections import defaultdict
from functools import partial, reduce

import numpy as np
import onnx
import xarray as xr
from onnx import helper

from pipeline.data.unseen import MOST_COMBINATIONS
from pipeline.errors import InputError
from pipeline.exporting import columns, terms
from pipeline.numerics.onnx_graph import DOUBLE, OPSETS, STRING, Graph, Tensor
from pipeline.model import datasets, routed
from pipeline.model.model import Model
from pipeline.model.predictor import Predictor
from pipeline.numerics.arrays import HostArray
from pipeline.store import schema
from pipeline.store.models import ModelRecord

_OUTPUTS = "prediction", "probabilities"
_IR_VERSION = 9  # the oldest that has these operators
_BATCH_VALUES, _AVERAGED_ROWS = 2**17, 256
_MOST_BYTES = 2**31 - 2**26  # a protobuf message has under 2 GiB, and the nodes need some of it


def exported(record: ModelRecord, last_layer: bool = False) -> onnx.ModelProto:
    """Convert a stored model. A replay's learner is refused, unless its `last_layer` will do."""
    step = record.dataset.copy()
    if step.attrs.pop("leaves", None) is not None and not last_layer:
        raise InputError(
            "A replay's learner cannot be exported: it answers with its running scales, and "
            "perhaps with blends of heads and recent labels. Add --last-layer to export its best "
            "last layer alone, whose answers may differ from those of predict."
        )
    # With only the columns that it needs, a position in the table is that of an input.
    whole, by_name = Predictor.of(step, *record[1:]), {form.name: form for form in record.forms}
    needed, labels = whole.inputs, whole.labels if whole.link else whole.outputs
    forms = [by_name[name] for name in needed]
    predictor, g = Predictor.of(step, forms, (), record.missing), Graph()
    if taken := set(needed) & set(_OUTPUTS[: 1 + bool(predictor.link)]):
        raise InputError(
            f"The column {min(taken)!r} cannot be exported, as an output has that name. "
            "Rename it, and fit again."
        )
    known = _category_names(step)
    block = columns.table(g, forms, (known[name] for name in needed), record.missing)
    scores = _scores(g, predictor.model, block, len(forms), len(predictor.outputs))
    outputs = _answers(g, predictor.model, scores, labels)
    if sum(constant.ByteSize() for constant in g.constants) > _MOST_BYTES:
        raise InputError("The weights exceed the 2 GiB of one ONNX file. Fit with fewer neurons.")
    inputs = [
        helper.make_tensor_value_info(form.name, STRING if form.text else DOUBLE, ["rows", 1])
        for form in forms
    ]
    model = helper.make_model(
        helper.make_graph(g.nodes, "model", inputs, outputs, g.constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name=schema.FORMAT,
    )
    about = {"classes" if predictor.link else "targets": labels.tolist()}
    about["kinds"] = {form.name: "category" if form.text else form.kind for form in forms}
    helper.set_model_props(model, {name: json.dumps(value) for name, value in about.items()})
    return model


def is_ours(content: bytes | None) -> bool:
    """Tell whether a file is an exported model. Its producer's name is its second field."""
    producer = onnx.ModelProto(producer_name=schema.FORMAT).SerializeToString()
    return bool(content and content.startswith(producer, 2))


def _category_names(step: xr.Dataset) -> dict[str, list[str]]:
    """List by column the categories that the dense term, the grids or a fallback know."""
    names = defaultdict[str, list[str]](list)
    if "fallback" in step.attrs:
        names.update(_category_names(routed.stored_fallback(step)))
        names[step.attrs["fallback"]["column"]] += step["known_ids"].values.tolist()
    for column, part, level in datasets.stored_features(step):
        names[column] += [level] * (part == "category")
    if "grid_levels" in step:
        own = step["grid_source_kind"].values == "category"
        sources = (
            step["grid_source_column"].values[own].repeat(step["grid_source_bins"].values[own])
        )
        for column, level in zip(
            sources.tolist(), step["grid_levels"].values.tolist(), strict=True
        ):
            names[column].append(level)
    return names


def _scores(g: Graph, model: Model, block: Tensor, width: int, outputs: int) -> Tensor:
    def summed(g: Graph, rows: Tensor) -> Tensor:
        return reduce(partial(g, "Add"), [terms.outputs(g, term, rows) for term in model.terms])

    if isinstance(route := model.terms[0], routed.Routed):
        return _routed(g, route, block, width, outputs)
    size = max(16, _BATCH_VALUES // max(map(terms.row_values, model.terms)))
    if not model.categories:
        return g.in_batches(summed, block, size)

    def averaged(g: Graph, rows: Tensor) -> Tensor:
        copies, row, weight = columns.copies(g, rows, model.categories, width)
        weighted = g("Mul", g.in_batches(summed, copies, size), g("Unsqueeze", weight, [1]))
        return _summed_by_row(g, weighted, row, g("Shape", rows, end=1), outputs)

    return g.in_batches(averaged, block, max(size, _AVERAGED_ROWS))


def _routed(g: Graph, route: routed.Routed, block: Tensor, width: int, outputs: int) -> Tensor:
    """Give each of the two models only its own rows, and put their answers back in order."""
    ids, known = g.columns(block, route.position), route.known.astype(np.int64)
    knows = g("Equal", g.looked_up(columns.whole(g, ids), known, np.ones(len(known)), 0), 1)
    knows = g("And", knows, g("Equal", ids, g("Floor", ids)))
    scores = g("Expand", 0.0, g("Concat", g("Shape", block, end=1), [outputs], axis=0))
    for model, own in (route.usual, knows), (route.fallback, g("Not", knows)):
        places = g("Transpose", g("NonZero", own))
        part = _scores(g, model, g("GatherND", block, places), width, outputs)
        if model.link and route.joins_logits:
            part = terms.logits(g, model.link, part, outputs)
        scores = g("ScatterND", scores, places, part)
    return scores


def _summed_by_row(g: Graph, values: Tensor, row: Tensor, rows: Tensor, outputs: int) -> Tensor:
    """Sum `values` (copies × outputs) over the copies of each row, which are adjacent.

    Each copy gets a place of its own, as ONNX Runtime's threads race if they add into one.
    """
    copies = g("Shape", row)
    most = g("Min", g("Add", g("Sub", copies, rows), 1), MOST_COMBINATIONS)  # for one row
    turn = g("Mod", g("Range", 0, g("Squeeze", copies), 1), most)
    places = g("Concat", g("Unsqueeze", row, [1]), g("Unsqueeze", turn, [1]), axis=1)
    zeros = g("Expand", 0.0, g("Concat", rows, most, [outputs], axis=0))
    return g("ReduceSum", g("ScatterND", zeros, places, values), [1], keepdims=0)


def _answers(
    g: Graph, model: Model, scores: Tensor, labels: HostArray
) -> list[onnx.ValueInfoProto]:
    """Add the outputs. `labels` are the classes, or the targets' names."""
    prediction, probabilities = _OUTPUTS
    if not model.link:
        several = len(labels) > 1
        g.named(scores if several else g.columns(scores, 0), prediction)
        return [
            helper.make_tensor_value_info(prediction, DOUBLE, ["rows", *[len(labels)] * several])
        ]
    logits = terms.logits(g, model.link, scores, len(labels))
    g.named(g("Softmax", logits, axis=1), probabilities)
    votes = logits if model.link.calibration else scores
    if model.link.class_weights is not None:
        votes = g("Add", logits, g("Log", model.link.class_weights))
    labels = labels if labels.dtype.kind in "biuf" else labels.astype(object)
    g.named(g("Gather", labels, g("ArgMax", votes, axis=1, keepdims=0)), prediction)
    kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
    return [
        helper.make_tensor_value_info(prediction, kind, ["rows"]),
        helper.make_tensor_value_info(probabilities, DOUBLE, ["rows", len(labels)]),
    ]
