"""Let pickles of format version 1 load, although the modules that they name have moved.

An import hook serves each vanished module. In it a public class is today's, and an internal one
only holds its attributes, until `old_pickles` converts them.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_MODULES = {
    "pipeline.estimators": ("ELMClassifier", "ELMRegressor"),
    "pipeline.interface": ("StoredModel",),
    "pipeline.learning": ("Learned", "Task", "Waiting"),
    "pipeline.moments": ("Moments",),
    "pipeline.scaled": ("ScaledBlocks",),
    "pipeline.batch": (),
    "pipeline.batch.calibration": ("Calibration",),
    "pipeline.batch.design": ("Design",),
    "pipeline.batch.exact": ("Exact",),
    "pipeline.batch.warp": ("Warp",),
    "pipeline.batch.model": ("Model",),
    "pipeline.data.recipe": ("Expected",),
    "pipeline.data.split": ("Split",),
    "pipeline.results": (),
    "pipeline.results.predictor": ("Predictor",),
}


class _Importer:
    """This import hook serves the modules in `_MODULES`."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        return ModuleSpec(name, self, is_package=not _MODULES[name])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python to make an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        package = sys.modules["pipeline"]
        for name in _MODULES[module.__name__]:
            holder = type(name, (), {"__module__": module.__name__})
            setattr(module, name, getattr(package, name, holder))


def install() -> None:
    """Add the hook after all others, so that it never hides a real module."""
    sys.meta_path.append(_Importer())
