"""Load a workflow file, and give it the parameters of --set."""

import ast
import inspect
import runpy
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.settings import Workflow
from pipeline.system.files import bundled

_WORDS = {"true": True, "false": False, "none": None}


def load(path: Path, assignments: Sequence[str]) -> Workflow:
    """Run a workflow file, and call its `workflow` function with KEY=VALUE assignments."""
    path = path if path.is_file() else _by_name(path)
    with _users_code(path):
        function = runpy.run_path(str(path)).get("workflow")
    if not callable(function):
        raise InputError(f"{path} defines no workflow(...). See workflows/fit.py for an example.")
    known = list(inspect.signature(function).parameters)
    arguments = dict(map(_assignment, assignments))
    if unknown := [key for key in arguments if key not in known]:
        raise InputError(
            f"{path} has no parameter {unknown[0]!r}. --set takes: {', '.join(known) or 'none'}."
        )
    with _users_code(path):
        workflow = function(**arguments)
    if not isinstance(workflow, Workflow):
        raise InputError(f"workflow(...) in {path} returned {workflow!r}. Return a Workflow.")
    return workflow


def _by_name(path: Path) -> Path:
    """Find a bundled workflow by a name such as fit, fit.py or workflows/fit.py.

    So the manual's commands work in any folder.
    """
    folder = bundled("workflows")
    files = {f.relative_to(folder).with_suffix("").as_posix(): f for f in folder.rglob("*.py")}
    if found := files.get(path.as_posix().removeprefix("workflows/").removesuffix(".py")):
        return found
    raise InputError(
        f"There is no workflow file {path}. Give its path, or one of: {', '.join(sorted(files))}."
    )


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = map(str.strip, text.partition("="))
    if not equals:
        raise InputError(f"--set {text} has no value. Write KEY=VALUE.")
    return key, literal(value)


def literal(value: str) -> Any:
    """Read a value from the command line as a Python literal, or else keep it as text."""
    try:
        parsed = ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError):
        return _WORDS.get(value.lower(), value)
    # 5e6 is a common way to write a number of rows.
    return int(parsed) if isinstance(parsed, float) and parsed.is_integer() else parsed


@contextmanager
def _users_code(path: Path) -> Iterator[None]:
    """Keep a workflow's prints off standard output, and report its errors with their line."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise InputError(
            f"{path}{lines[-1] if lines else ''}: {type(error).__name__}: {error}. "
            "Correct the workflow, or the values given with --set."
        ) from None
