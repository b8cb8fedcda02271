"""Read labelled rows for stored models, evaluate the models on them, and test requirements."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import xarray as xr

from pipeline.cluster.step_runner import Saving
from pipeline.cluster.workers import Workers
from pipeline.data.cache import inventory
from pipeline.data.parsing import formats
from pipeline.data.parsing.formats.reader import Header, attempted
from pipeline.data.parsing.matching import names_in
from pipeline.data.sources import fingerprints, synthetic
from pipeline.data.sources.source import Origin
from pipeline.errors import InputError
from pipeline.evaluating.labelled import LabelledColumns, LabelledRows
from pipeline.evaluating.requirements import Requirement
from pipeline.evaluating.verdict import Verdict
from pipeline.jobs.stored_step import StoredStep, ingested
from pipeline.model.predictor import Predictor
from pipeline.scoring import metrics
from pipeline.system import console
from pipeline.system.storage import Place

# What a requirement may name beside a model's metrics.
_OF_THE_DATA = ("rows", "drift")


def evaluated(
    steps: Sequence[StoredStep],
    origin: Origin,
    by: str | None,
    requirements: Sequence[Requirement],
    workers: Workers,
    cache: Place,
) -> tuple[dict[str, Any], list[xr.Dataset]]:
    """Give what --json prints, and each model's arrays for charts."""
    _check(steps, requirements)
    with inventory.in_use(cache), inventory.scratch(cache) as scratch:
        columns_by = [by, *[None] * len(steps[1:])]
        pairs = zip(steps, columns_by, strict=True)
        read = [_labelled(step, origin, column, scratch, workers) for step, column in pairs]
        labelled, table = [each for each, _ in read], read[0][0].rows.table
        if any(each.rows.table.rows != table.rows for each in labelled):
            raise InputError("The models find different rows in this data. Evaluate each alone.")
        notes = list(dict.fromkeys(note for _, own in read for note in own))
        notes += _seen_before(steps, origin, table.rows, cache)
        workers.expect(sum(step.work(table.rows) for step in steps), table)
        records = [step.record for step in steps]
        # Nothing resumes an evaluation, and copies of its histograms would take much memory.
        runner = workers.runner("evaluate", Saving(every=math.inf))
        verdict = Verdict.reached(runner, records, labelled, workers.gpu)
    summary = _summary(steps, origin, verdict, notes)
    summary["requirements"] = list(_tested(steps, summary, requirements))
    return summary, [model.arrays for model in verdict.models]


def _check(steps: Sequence[StoredStep], requirements: Sequence[Requirement]) -> None:
    """Refuse what can be refused before any row is read."""
    for step in steps:
        if _goal(step) != _goal(steps[0]):
            raise InputError(
                f"The model in {steps[0]} is a {_goal(steps[0])}, and that in {step} is a "
                f"{_goal(step)}. Evaluate each alone."
            )
        for requirement in requirements:
            requirement.check_among([*_possible_metrics(step.predictor), *_OF_THE_DATA], str(step))


def _goal(step: StoredStep) -> str:
    task = "classification" if step.predictor.model.classifier else "regression"
    return f"{task} of {', '.join(map(repr, sorted(step.record.targets)))}"


def _possible_metrics(predictor: Predictor) -> list[str]:
    classes = len(predictor.outputs) if predictor.model.classifier else None
    absolute = [] if classes else ["mae", "mean_mae"]
    return [*metrics.names_for_fits(metrics.Task.of(classes)), *absolute]


def _labelled(
    step: StoredStep, origin: Origin, by: str | None, scratch: Place, workers: Workers
) -> tuple[LabelledRows, Sequence[str]]:
    """Ingest the rows as one model reads them. Models that read them alike share the result."""
    predictor, origin = step.predictor, step.reading(origin)
    header = _header(origin, predictor)
    wanted = LabelledColumns.of(step.record, predictor.expected, header, by)
    console.say(f"Evaluating {step} on {origin.name}")
    rows, notes = ingested(origin, predictor, wanted.expected, scratch, workers)
    return LabelledRows.of(step.record, predictor, wanted, rows), notes


def _header(origin: Origin, predictor: Predictor) -> Header:
    """Read the first file's header, and refuse one whose columns cannot be named."""
    if origin.synthetic:
        return Header(tuple(column.name for column in synthetic.columns(origin.name)))
    file, known = origin.files[0], [form.name for form in predictor.expected.forms]

    def read() -> Header:
        header = formats.opened(file, origin.reading, known).header
        names_in(header, predictor.expected)
        return header

    return attempted(file, read)


def _seen_before(
    steps: Sequence[StoredStep], origin: Origin, rows: int, cache: Place
) -> Iterator[str]:
    """Warn of a model that was made from this data. Only data that may be such is hashed."""
    for step in steps:
        trained = step.record.provenance
        if trained.data_rows == rows or trained.learned_test_data:
            known = replace(origin, files=fingerprints.known(origin.files, cache))
            if known.fingerprint in trained.fingerprint.split()[: 1 + trained.learned_test_data]:
                yield f"The model in {step} was trained on this data, so these figures flatter it."


def _summary(
    steps: Sequence[StoredStep], origin: Origin, verdict: Verdict, notes: Sequence[str]
) -> dict[str, Any]:
    pairs = list(zip(steps, verdict.models, strict=True))
    several = len(pairs) > 1
    own = [f"In {step}: {n}" if several else n for step, model in pairs for n in model.notes]
    return {
        "data": origin.name,
        "synthetic": origin.synthetic,
        "rows": verdict.rows,
        "unusable_rows": verdict.unusable_rows,
        **({"by": verdict.slices.name} if verdict.slices else {}),
        "models": [step.names | model.summary(verdict.slices) for step, model in pairs],
        "differences": [step.names | model.minus(verdict.models[0]) for step, model in pairs[1:]],
        "drift": verdict.drift,
        "notes": [*notes, *verdict.notes, *own],
    }


def _tested(
    steps: Sequence[StoredStep], summary: Mapping[str, Any], requirements: Sequence[Requirement]
) -> Iterator[dict[str, Any]]:
    """Test each requirement: once if it is about the data, and else for every model."""
    scores = (column["score"] for column in summary["drift"].values())
    data = {"rows": summary["rows"], "drift": max(scores, default=None)}
    for requirement in requirements:
        if requirement.figure in data:
            yield requirement.tested(data)
            continue
        for step, model in zip(steps, summary["models"], strict=True):
            names = [name for name in _possible_metrics(step.predictor) if name in model]
            requirement.check_among([*names, *_OF_THE_DATA], f"{step} on this data")
            yield step.names | requirement.tested(model)
