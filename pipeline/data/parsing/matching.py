"""Find the columns that a model or an earlier file had among those of a new file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pipeline.data import words
from pipeline.data.column import Column, Form
from pipeline.data.parsing.formats.reader import Header
from pipeline.errors import InputError

WEIGHT_ROLE = "weight"  # of an estimator's sample weights, which its matrices never hold
_SPARSE_NAME = re.compile(r"feature_\d+")


@dataclass(frozen=True)
class Expected:
    """A file must have these columns, because an earlier file or a stored model had them."""

    forms: tuple[Form, ...]
    owner: str  # for messages
    targets: tuple[str, ...] = ()  # which a file with no header may leave out
    others_allowed: bool = False
    with_gaps: tuple[str, ...] = ()  # which JSON may leave out of every row
    optional: tuple[str, ...] = ()  # which any file may lack

    @classmethod
    def like(cls, columns: Sequence[Column], owner: str, others_allowed: bool) -> "Expected":
        with_gaps = tuple(column.name for column in columns if column.gaps)
        return cls(tuple(column.form for column in columns), owner, (), others_allowed, with_gaps)


def names_in(header: Header, expected: Expected) -> Sequence[str]:
    """Name a file's columns. With no header it has the expected ones, perhaps less the targets."""
    own = len(header.names) - header.added
    if not _by_order(header, expected):
        return [*_renumbered(header.names[:own], expected), *header.names[own:]]
    added = header.names[own:]
    forms = [form for form in expected.forms if form.name not in added and form.role != "lag"]
    for names in _orders(forms, expected):
        # A LIBSVM file's label comes last, wherever the model's target stood.
        if len(names) == own and not (header.sparse and set(names[:-1]) & set(expected.targets)):
            return [*names, *added]
    if header.sparse:
        return header.names
    names = [form.name for form in expected.forms if form.role != "lag"]
    raise InputError(
        f"its {own} columns have no names to match, and {expected.owner} has "
        f"{len(names)}: {words.listed(names)}. Give it a header with those names."
    )


def matched(header: Header, expected: Expected) -> tuple[int | None, ...]:
    """Give the position in the file of each expected column, or refuse a file that does not fit."""
    names = names_in(header, expected)
    positions = words.found(names, [form.name for form in expected.forms])
    absent = _absent(expected, positions)
    if lacking := [repr(name) for name in absent if not _may_lack(header, expected, name)]:
        raise InputError(
            f"it lacks the column {words.listed(lacking)}, which {expected.owner} has. Its columns "
            f"are {words.listed(names, 40)}. Add or rename it."
        )
    if (others := _others(names, positions)) and not expected.others_allowed:
        raise InputError(
            f"it has the column {others[0]!r}, which {expected.owner} lacks. "
            "Give all files the same columns, or choose files with a glob."
        )
    return positions


def doubts(header: Header, expected: Expected) -> Iterator[str]:
    """Remark on a file that is accepted, although its columns may not be the expected ones."""
    names, owner = names_in(header, expected), expected.owner
    if header.named and _by_order(header, expected):
        yield (
            f"The columns {words.listed(header.names)} go by their order, since those of {owner} "
            f"had no names. They are taken for {words.listed(names)}."
        )
    if header.omits_gaps or (header.sparse and expected.others_allowed):
        positions = words.found(names, [form.name for form in expected.forms])
        if header.sparse and (
            others := list(filter(_SPARSE_NAME.fullmatch, _others(names, positions)))
        ):
            yield f"Left out, as {owner} has no such feature: {words.listed(others)}."
        if absent := _absent(expected, positions):
            value, listed = "0" if header.sparse else "missing", words.listed(absent)
            yield f"In no row, and so taken for {value}, though {owner} has it: {listed}."


def _may_lack(header: Header, expected: Expected, name: str) -> bool:
    if header.omits_gaps:
        return name in expected.with_gaps
    return header.sparse and bool(_SPARSE_NAME.fullmatch(name))


def _own_names(expected: Expected) -> list[str]:
    return [form.name for form in expected.forms if form.role not in ("folder", "lag", WEIGHT_ROLE)]


def _by_order(header: Header, expected: Expected) -> bool:
    """Tell whether either side lacks names. pandas counts unnamed columns from 0."""
    names, given = _own_names(expected), header.names[: len(header.names) - header.added]
    if not header.named:
        return given[0] != "0" or not set(given) & set(names)
    made_up = any(names == [f"{stem}{i}" for i in range(len(names))] for stem in ("column_", ""))
    return made_up and not set(names) & set(_renumbered(given, expected))


def _renumbered(names: Sequence[str], expected: Expected) -> Sequence[str]:
    """Turn 0, 1, ..., as pandas calls the columns of a file with no header, into ours."""
    known, ours = set(_own_names(expected)), [f"column_{name}" for name in names]
    needed = {form.name for form in expected.forms if form.kind != "ignored"}
    return ours if expected.targets and needed <= set(ours) <= known else names


def _orders(forms: Sequence[Form], expected: Expected) -> Iterator[list[str]]:
    """List the columns that a file with no header may have, the likeliest first."""
    stored = [form for form in forms if form.role not in ("folder", WEIGHT_ROLE)]
    inputs = [form for form in stored if form.role != "coordinate" or form.kind != "ignored"]
    for some in (stored, inputs, forms):
        names = [form.name for form in some]
        labelled = names if names and names[0] else names[1:]
        yield from (names, labelled, [name for name in labelled if name not in expected.targets])


def _absent(expected: Expected, positions: Sequence[int | None]) -> list[str]:
    pairs = zip(expected.forms, positions, strict=True)
    absent = (form.name for form, position in pairs if position is None and form.kind != "ignored")
    return [name for name in absent if name not in expected.optional]


def _others(names: Sequence[str], positions: Sequence[int | None]) -> list[str]:
    taken = set(positions)
    return [name for position, name in enumerate(names) if name and position not in taken]
