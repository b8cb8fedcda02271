"""Name an estimator's targets and weights, and hold them as a file's columns would be held."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from pipeline.data import words
from pipeline.data.classes import Classes
from pipeline.data.column import Column, Form
from pipeline.data.parsing import values
from pipeline.numerics.arrays import HostArray


def names_in(given: Any) -> list[str]:
    """Give the names that a series or a frame has for its columns, if they are all text."""
    if isinstance(given, da.Array):  # its name is that of its graph
        return []
    own = getattr(given, "column_names", getattr(given, "columns", [getattr(given, "name", None)]))
    return [words.tidy(name) for name in own] if all(isinstance(n, str) for n in own) else []


def unused(name: str, taken: Sequence[str]) -> str:
    return unused(f"{name}_", taken) if name in taken else name


def forms(
    inputs: Sequence[str], given: Sequence[str], count: int, classes: HostArray | None
) -> tuple[Form, ...]:
    """Give the forms of so many targets, under the `given` names if they have any."""
    names, labels = list(inputs), labels_of(classes)
    for name in given if len(given) == count and all(given) else _usual_names(inputs, count):
        names.append(unused(name, names))
    if classes is None or labels is None:
        return tuple(map(Form, names[-count:]))
    if isinstance(labels[0], str):
        return (Form(names[-1], "cased", declared=tuple(sorted(labels))),)
    if isinstance(labels[0], bool):
        return (Form(names[-1], "boolean"),)
    return (Form(names[-1], dtype=classes.dtype.name),)


def labels_of(classes: HostArray | None) -> Classes:
    """Give the classes as a file's would be read, but in their own order and never merged."""
    if classes is None:
        return None
    listed = classes.tolist()
    if classes.dtype.kind in "biuf":
        whole = classes.dtype.kind == "f" and all(map(float.is_integer, listed))
        return tuple(map(int, listed) if whole else listed)
    names = [words.tidy(str(label)) for label in classes]
    if "" in names or len(set(names)) < len(names):  # no file could tell such labels apart
        names = [f"{position}: {name}".strip() for position, name in enumerate(names)]
    return tuple(names)


def held(form: Form, y: HostArray, classes: Classes) -> tuple[Column, HostArray]:
    """Tally a target, and give its numbers in a table. A class comes as its position."""
    if classes is None:
        return values.counted_up(y, form, counted=True), y
    codes = np.array([form.held_as(label) for label in classes])[y.astype(int)]
    counts = zip(classes, np.bincount(y.astype(int)).tolist(), strict=False)
    column = Column(**vars(form)) if form.text else values.counted_up(codes, form, counted=False)
    return replace(column, levels={label: rows for label, rows in counts if rows}), codes


def _usual_names(inputs: Sequence[str], count: int) -> list[str]:
    """After columns that are only numbered, go on counting, as a file with no header would."""
    numbered = [f"column_{position}" for position in range(len(inputs) + count)]
    if numbered[:-count] == list(inputs):
        return numbered[-count:]
    return [f"target_{position}" for position in range(count)] if count > 1 else ["target"]
