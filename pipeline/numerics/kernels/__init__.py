"""NVRTC compiles the CUDA C++ sources in this folder on their first use."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pipeline.numerics import gpu
from pipeline.numerics.arrays import library

OPTIONS = ("--std=c++17",)


def text(name: str) -> str:
    return files(__name__).joinpath(f"{name}.cu").read_text("ascii")


@dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel is a CUDA function, with the source files and constants that it is built from."""

    name: str
    # They are joined, not included: CuPy's cache would not notice a change in an included file.
    parts: Sequence[str]
    threads: int
    # Those that the CPU's code has too, so that each is stated once.
    constants: Mapping[str, float]
    preamble: str = ""  # code that comes before the parts

    def source(self, precision: DTypeLike) -> str:
        lines = [f"using real = {'float' if np.dtype(precision) == np.float32 else 'double'};"]
        lines.append("using Int = long long;")
        for name, value in {"THREADS": self.threads, **self.constants}.items():
            lines.append(f"constexpr auto {name} = {value!r};")
        lines += self.preamble.splitlines()
        lines += [f'#line 1 "{part}.cu"\n{text(part)}' for part in self.parts]
        return "\n".join(lines)

    def launch(
        self, precision: DTypeLike, grid: tuple[int, ...], *arguments: Any, shared_bytes: int = 0
    ) -> None:
        """Run the kernel, passing arrays by address, ints as Int and floats as double."""
        if all(grid):
            kernel = compiled(self, np.dtype(precision))
            if shared_bytes:  # CUDA allows 48 KiB unless it is asked
                kernel.max_dynamic_shared_size_bytes = gpu.shared_bytes()
            kernel(grid, (self.threads,), arguments, shared_mem=shared_bytes)


@functools.cache
def compiled(kernel: Kernel, precision: np.dtype[Any]) -> Any:
    return library(True).RawKernel(kernel.source(precision), kernel.name, options=OPTIONS)
