"""Random-feature learning on tables too large for memory.

The names below, the command line and the result store are the public interface. Every submodule
is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from pipeline.errors import InputError
from pipeline.settings import Data, Fit, Reading, Replay, Sweep, Workflow
from pipeline.store.migrations import moved_modules

if TYPE_CHECKING:
    from pipeline.api.estimators import ELMClassifier, ELMRegressor
    from pipeline.api.interface import StoredModel, run_workflow
    from pipeline.api.online import OnlineClassifier, OnlineRegressor
    from pipeline.api.transformer import RandomFeatures

__all__ = [
    "Data",
    "ELMClassifier",
    "ELMRegressor",
    "Fit",
    "InputError",
    "OnlineClassifier",
    "OnlineRegressor",
    "RandomFeatures",
    "Reading",
    "Replay",
    "StoredModel",
    "Sweep",
    "Workflow",
    "run_workflow",
]

moved_modules.install()


def __getattr__(name: str) -> Any:
    """Import the heavy names when asked for, so that a command can refuse or start at once."""
    if name not in __all__:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    starts = {"ELM": "estimators", "Online": "online", "Random": "transformer"}
    module = next((m for start, m in starts.items() if name.startswith(start)), "interface")
    return getattr(importlib.import_module(f"pipeline.api.{module}"), name)
