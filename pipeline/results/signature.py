"""A digest of users' learners: their parameters, and the code that a workflow file gives them."""

import hashlib
import inspect
import io
import pickle
from types import CodeType, FunctionType, ModuleType
from typing import Any


def signature(learners: object) -> str:
    buffer = io.BytesIO()
    try:
        _Describer(buffer).dump(learners)
    except (pickle.PicklingError, TypeError, ValueError, RecursionError):
        buffer.write(b"unknown")  # what was described up to there still counts
    return hashlib.sha256(buffer.getvalue()).hexdigest()[:16]


class _Describer(pickle.Pickler):
    """Its output is only ever hashed. Unlike a pickle by value, it is the same in every process."""

    def persistent_id(self, value: Any) -> Any:
        return repr(sorted(map(repr, value))) if isinstance(value, set | frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return str, (value.__name__,)
        if not isinstance(value, FunctionType | type) or value.__module__ == "builtins":
            return NotImplemented
        # A workflow file's own functions and classes belong to no module that can be imported.
        if value.__module__ not in ("<run_path>", "__main__") and "<" not in value.__qualname__:
            return str, (f"{value.__module__}.{value.__qualname__}",)
        if isinstance(value, type):
            members = [(n, m) for n, m in vars(value).items() if n == "__init__" or n[:2] != "__"]
            return str, (value.__qualname__,), [value.__bases__, members]
        used = inspect.getclosurevars(value)
        named = [sorted(part.items()) for part in (used.nonlocals, used.globals)]
        return str, (_code(value.__code__),), [value.__defaults__, value.__kwdefaults__, named]


def _code(code: CodeType) -> str:
    def constant(value: Any) -> str:
        if isinstance(value, frozenset):
            return repr(sorted(map(repr, value)))
        return _code(value) if inspect.iscode(value) else repr(value)

    return repr((code.co_code, code.co_names, [constant(value) for value in code.co_consts]))
