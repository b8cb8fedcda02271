"""Name the numbers such as -999 that may stand for a missing value, but are taken as they are."""

from collections import defaultdict
from collections.abc import Iterator

from pipeline.data import sampling, words
from pipeline.data.problem import Problem
from pipeline.numerics.extremes import sentinels, spelled


def notes(problem: Problem, from_file: bool = True) -> Iterator[str]:
    """Warn of numbers that may mark a gap. Only rows `from_file` have the option missing=."""
    columns = problem.table.columns
    holders: dict[str, list[str]] = defaultdict(list)
    used = (i for i in range(len(columns)) if problem.use(i) in ("input", "target"))
    if not (numbers := [i for i in used if columns[i].kind == "number"]):
        return
    rows = sampling.sample(problem.without_wild().table.head(problem.rows))
    for position in numbers:
        for code in sentinels(rows[:, position]):
            holders[spelled(code)].append(repr(columns[position].name.strip()))
    if holders:
        found = [f"{code} in {words.listed(names)}" for code, names in holders.items()]
        cure = f"add --read missing={','.join(holders)}" if from_file else "replace it with NaN"
        yield (
            f"Many rows have a value far from all the others: {'; '.join(found[:5])}. "
            f"It is taken as a number. If it means that the value is missing, {cure}."
        )
