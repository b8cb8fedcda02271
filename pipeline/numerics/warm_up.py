"""Import ahead of time what a step would otherwise import while it is being timed."""

import importlib


def load_scipy() -> None:
    """Import SciPy's parts. Modules say `import scipy`, which loads each at its first use."""
    for part in "linalg", "optimize", "sparse", "special":
        importlib.import_module(f"scipy.{part}")
