"""Control of the simulated workers."""

import importlib
import operator
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from pipeline.numerics import kernels

STAND_INS = Path(__file__).parent / "simulated"


def skip_without_compiler():
    if not shutil.which("g++"):
        pytest.skip("the simulated GPU needs g++")


@contextmanager
def patched(client, module, name, value):
    """An attribute of a module, or of a class in it, on every worker."""

    def swap(new):
        found, (*owners, last) = importlib.import_module(module), name.split(".")
        owner = operator.attrgetter(*owners)(found) if owners else found
        saved = vars(found).setdefault("_saved", {})
        if new:
            saved[name] = vars(owner)[last]
        setattr(owner, last, value if new else saved.pop(name))
        if module == kernels.__name__:
            kernels.compiled.cache_clear()

    client.run(swap, True)
    try:
        yield
    finally:
        client.run(swap, False)


def setting(client, name, value):
    return patched(client, "cupy.card", name, value)


def counter(client, name):
    return sum(client.run(lambda: getattr(importlib.import_module("cupy.card"), name)).values())
