"""Assemble the whole ONNX model: inputs by column, the sum of the terms, and the outputs."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import onnx
from onnx import helper

from pipeline.data.unseen import MOST_COMBINATIONS
from pipeline.errors import InputError
from pipeline.exporting import columns
from pipeline.model.model import Model
from pipeline.model.predictor import Predictor
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.onnx_graph import DOUBLE, OPSETS, RUNTIME, STRING, Graph, Tensor
from pipeline.store import schema
from pipeline.store.model_groups import HISTORY, LEARNER
from pipeline.store.models import ModelRecord
from pipeline.terms.term import Term

_OUTPUTS = "prediction", "probabilities"
_IR_VERSION = 9  # the oldest that has these operators
_BATCH_VALUES, _AVERAGED_ROWS = 2**17, 256
_MOST_BYTES = 2**31 - 2**26  # a protobuf message has under 2 GiB, and the nodes need some of it


def exported(record: ModelRecord, last_layer: bool = False) -> onnx.ModelProto:
    """Convert a stored model. A replay's learner is refused, unless its `last_layer` will do."""
    if HISTORY in record.model:
        raise InputError(
            "A model with lags cannot be exported, as ONNX sees one row at a time and no history. "
            "Use predict or StoredModel, or fit without lags."
        )
    if last_layer:
        record = replace(
            record, model={n: each for n, each in record.model.items() if n != LEARNER}
        )
    # With only the columns that it needs, a position in the table is that of an input.
    whole, by_name = Predictor.of(record), {form.name: form for form in record.forms}
    needed, classifies = whole.inputs, bool(whole.model.classifier)
    forms, labels = (
        [by_name[name] for name in needed],
        whole.labels if classifies else whole.outputs,
    )
    own, g = Predictor.of(replace(record, forms=forms, targets=())).model, Graph()
    if taken := set(needed) & set(_OUTPUTS[: 1 + classifies]):
        raise InputError(
            f"The column {min(taken)!r} cannot be exported, as an output has that name. "
            "Rename it, and fit again."
        )
    known = (own.levels.get(position, ()) for position in range(len(forms)))
    block = columns.table(g, forms, known, record.missing)
    block = columns.numbered(g, block) if own.texts else block
    outputs = _answers(g, own, _routed(g, own, block, len(forms) + bool(own.texts)), labels)
    opsets = OPSETS | ({RUNTIME: 1} if own.texts else {})
    if sum(constant.ByteSize() for constant in g.constants) > _MOST_BYTES:
        raise InputError("The weights exceed the 2 GiB of one ONNX file. Fit with fewer neurons.")
    inputs = [
        helper.make_tensor_value_info(form.name, STRING if form.text else DOUBLE, ["rows", 1])
        for form in forms
    ]
    model = helper.make_model(
        helper.make_graph(g.nodes, "model", inputs, outputs, g.constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in opsets.items()],
        ir_version=_IR_VERSION,
        producer_name=schema.FORMAT,
    )
    about = {"classes" if classifies else "targets": labels.tolist()}
    kinds = ["category" if form.text else form.kind for form in forms]
    about["kinds"] = {f.name: "text" if p in own.texts else kinds[p] for p, f in enumerate(forms)}
    helper.set_model_props(model, {name: json.dumps(value) for name, value in about.items()})
    return model


def is_ours(content: bytes | None) -> bool:
    """Tell whether a file is an exported model. Its producer's name is its second field."""
    producer = onnx.ModelProto(producer_name=schema.FORMAT).SerializeToString()
    return bool(content and content.startswith(producer, 2))


def _routed(g: Graph, model: Model, block: Tensor, width: int) -> Tensor:
    """Give the model and its fallback each their own rows, and put the scores back in order."""
    if not (fallback := model.fallback):
        return _scores(g, model, block, width)
    ids, known = g.columns(block, fallback.position), fallback.known.astype(np.int64)
    knows = g("Equal", g.looked_up(g.codes(ids), known, np.ones(len(known)), 0), 1)
    knows = g("And", knows, g("Equal", ids, g("Floor", ids)))
    scores = g(
        "Expand", 0.0, g("Concat", g("Shape", block, end=1), [model.objective.width], axis=0)
    )
    for each, own in (model, knows), (fallback.model, g("Not", knows)):
        places = g("Transpose", g("NonZero", own))
        scores = g(
            "ScatterND", scores, places, _scores(g, each, g("GatherND", block, places), width)
        )
    return scores


def _scores(g: Graph, model: Model, block: Tensor, width: int) -> Tensor:
    parts = [g.in_batches(term.onnx, block, _batch([term])) for term in model.direct]
    parts += [_averaged(g, model, block, width)] if model.averaging else []
    return g("Add", reduce(partial(g, "Add"), parts), model.intercept.astype(float))


def _batch(terms: Sequence[Term]) -> int:
    return max(16, _BATCH_VALUES // max(term.row_values for term in terms))


def _averaged(g: Graph, model: Model, block: Tensor, width: int) -> Tensor:
    def summed(g: Graph, rows: Tensor) -> Tensor:
        return reduce(partial(g, "Add"), [term.onnx(g, rows) for term in model.averaging])

    size = _batch(model.averaging)
    if not model.averaged:
        return g.in_batches(summed, block, size)

    def averaged(g: Graph, rows: Tensor) -> Tensor:
        copies, row, weight = columns.copies(g, rows, model.averaged, width)
        weighted = g("Mul", g.in_batches(summed, copies, size), g("Unsqueeze", weight, [1]))
        return _summed_by_row(g, weighted, row, g("Shape", rows, end=1), model.objective.width)

    return g.in_batches(averaged, block, max(size, _AVERAGED_ROWS))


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
    (prediction, probabilities), linked = _OUTPUTS, model.objective.onnx(g, scores)
    if not model.classifier:
        several = len(labels) > 1
        g.named(linked if several else g.columns(linked, 0), prediction)
        return [
            helper.make_tensor_value_info(prediction, DOUBLE, ["rows", *[len(labels)] * several])
        ]
    g.named(linked, probabilities)
    votes = model.classifier.onnx_votes(g, scores)
    labels = labels if labels.dtype.kind in "biuf" else labels.astype(object)
    g.named(g("Gather", labels, g("ArgMax", votes, axis=1, keepdims=0)), prediction)
    kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
    return [
        helper.make_tensor_value_info(prediction, kind, ["rows"]),
        helper.make_tensor_value_info(probabilities, DOUBLE, ["rows", len(labels)]),
    ]
