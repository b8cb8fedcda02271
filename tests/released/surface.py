"""Describe the public interface, as surface.json records it for each release.

python surface.py CHECKOUT > ../stored/COMMIT/surface.json   # in that commit's environment
"""

import contextlib
import importlib
import inspect
import io
import json
import re
import runpy
import sys
from pathlib import Path

import pipeline

STORED = Path(__file__).parents[1] / "stored"
RELEASES = ["c894cb9", "477e804"]
COMMANDS = ["run", "predict", "evaluate", "export", "report", "cache list", "cache clean"]
MEMBERS = {
    "StoredModel": ["predict", "predict_proba", "classes", "inputs"],
    "ELMRegressor": ["fit", "partial_fit", "predict", "score"],
    "ELMClassifier": ["fit", "partial_fit", "predict", "predict_proba", "score"],
}


def cases(names):
    """Pair each release with each of its names."""
    return [(release, name) for release in RELEASES for name in names[release]]


def parameters(function):
    """List each parameter's name, whether it may be given by position, and its default."""
    return [
        [p.name, p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD), shown(p)]
        for p in inspect.signature(function).parameters.values()
    ]


def shown(parameter):
    """Show a default. Reading() may gain fields, so it is shown without them."""
    if parameter.default is parameter.empty:
        return "{}" if parameter.kind is parameter.VAR_KEYWORD else "required"
    return "Reading()" if parameter.default == pipeline.Reading() else repr(parameter.default)


def flags(command):
    name, *action = command.split()
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        importlib.import_module(f"pipeline.{name}").main([*action, "--help"])
    usage = printed.getvalue().split("\n\n")[0]
    return sorted(set(re.findall(r"--[a-z][a-z-]*", usage)))


def callables(checkout):
    found = {name: getattr(pipeline, name) for name in pipeline.__all__}
    for owner, members in MEMBERS.items():
        found |= {f"{owner}.{name}": getattr(found[owner], name) for name in members}
    for path in sorted(Path(checkout, "workflows").rglob("*.py")):
        found[path.relative_to(checkout).as_posix()] = runpy.run_path(str(path)).get("workflow")
    return found


def described(value):
    is_error = isinstance(value, type) and issubclass(value, Exception)
    return parameters(value) if callable(value) and not is_error else []


if __name__ == "__main__":
    lists = {name: described(value) for name, value in callables(sys.argv[1]).items()}
    lists |= {command: flags(command) for command in COMMANDS}
    lines = (f"{json.dumps(name)}: {json.dumps(items)}" for name, items in lists.items())
    print("{\n" + ",\n".join(lines) + "\n}")
