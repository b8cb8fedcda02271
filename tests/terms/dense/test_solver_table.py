"""All that is particular to a solver lies in its own file and its line of the table."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import pipeline
from pipeline.settings.kinds import SOLVERS

PACKAGE = Path(pipeline.__file__).parent
NAMES = SOLVERS.keys() - {"auto"}  # which any setting may be, and which names no method


def lines_that_test_a_name(code):
    """Find where a solver's name is compared, matched, or the key of a table."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Compare | ast.MatchValue | ast.Set):
            parts = ast.walk(node)
        elif isinstance(node, ast.Dict | ast.Tuple | ast.List):
            parts = node.keys if isinstance(node, ast.Dict) else node.elts
        else:
            continue
        if any(isinstance(part, ast.Constant) and part.value in NAMES for part in parts):
            yield node.lineno


@pytest.mark.parametrize(
    "code", ['s == "exact"', 's in ("op", "trop")', '{"pinv": 10}', 'match s:\n case "pruned": 0']
)
def test_each_way_to_test_a_name_is_found(code):
    assert list(lines_that_test_a_name(code))


def test_no_code_outside_the_solvers_tests_a_name():
    own = {*(PACKAGE / "terms/dense/solvers").glob("*.py"), PACKAGE / "settings/kinds.py"}
    found = [
        f"{file}:{line}"
        for file in set(PACKAGE.rglob("*.py")) - own
        if "workflows" not in file.relative_to(PACKAGE).parts  # examples, which choose solvers
        for line in lines_that_test_a_name(file.read_text("utf-8"))
    ]
    assert not found


def test_settings_are_checked_without_slow_imports():
    code = f"""
import sys, pipeline
for solver in {list(SOLVERS)}:
    pipeline.Fit(solver=solver, activation="rbf")
print(*{{"numpy", "numba", "scipy", "dask"}} & set(sys.modules))
"""
    assert not subprocess.check_output([sys.executable, "-c", code], text=True).strip()
