"""A digest of users' learners: their parameters, and the code that a workflow file gives them."""

import copyreg
import hashlib
import inspect
import io
import pickle
import secrets
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any


def signature(learners: object) -> str:
    buffer = io.BytesIO()
    try:
        _Describer(buffer).dump(learners)
    except (pickle.PicklingError, TypeError, ValueError, RecursionError):
        return f"unknown-{secrets.token_hex(4)}"  # so that it is never taken for another
    return hashlib.sha256(buffer.getvalue()).hexdigest()[:16]


class _Describer(pickle.Pickler):
    """This pickler's output is only hashed. Unlike a pickle by value, no process changes it."""

    def persistent_id(self, value: Any) -> Any:
        return repr(sorted(map(repr, value))) if isinstance(value, set | frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return str, (value.__name__,)
        if isinstance(value, property):
            return list, ((value.fget, value.fset),)
        if isinstance(value, staticmethod | classmethod):
            return list, ((value.__func__,),)
        if isinstance(value, cached_property):
            return list, ((value.func,),)
        if not isinstance(value, FunctionType | type):
            return _reduced(value)
        if value.__module__ == "builtins":
            return NotImplemented
        # A workflow file's own functions and classes belong to no module that can be imported.
        if value.__module__ not in ("<run_path>", "__main__") and "<" not in value.__qualname__:
            return str, (f"{value.__module__}.{value.__qualname__}",)
        if isinstance(value, type):
            members = [
                (n, m) for n, m in vars(value).items() if n[:2] != "__" or inspect.isfunction(m)
            ]
            return str, (value.__qualname__,), [value.__bases__, members]
        used = inspect.getclosurevars(value)
        named = [sorted(part.items()) for part in (used.nonlocals, used.globals)]
        return str, (_code(value.__code__),), [value.__defaults__, value.__kwdefaults__, named]


def _reduced(value: Any) -> Any:
    """What no pickle can hold, such as a lock or an abstract class's cache, counts by its type."""
    try:
        value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    except TypeError:
        if type(value) not in copyreg.dispatch_table:
            return str, (type(value).__name__,)
    return NotImplemented


def _code(code: CodeType) -> str:
    def constant(value: Any) -> str:
        if isinstance(value, frozenset):
            return repr(sorted(map(repr, value)))
        return _code(value) if inspect.iscode(value) else repr(value)

    return repr((code.co_code, code.co_names, [constant(value) for value in code.co_consts]))
