"""Check the card itself: its libraries, the rates of its products, and the tests that need it."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.gpu.rig import FULL, Finding, Rig
from pipeline.numerics import gpu
from pipeline.numerics.arrays import Array, library
from pipeline.system import machine
from pipeline.terms.dense.algebra import blas

_SECONDS = 0.25  # for which a product is repeated
_CORES_FOR_A_TEST = 4  # its runner and three workers
_NAMED_FAILURES = 8


def described(rig: Rig) -> Finding:
    rate = rig.on_card(product_rate, 8 * rig.size.neurons)
    return Finding({**rig.on_card(gpu.description), "float32 TFLOP/s": rate / 1e12})


def product_rate(size: int) -> float:
    """Measure float32 operations a second from cuBLAS, without TF32."""
    a = _random(size, size)
    return 2 * size**3 / _seconds(lambda: a @ a)


def syrk_against_gemm(rig: Rig) -> Finding:
    """Time a tile's Gram product at the width that the usual layer has, and with its margin."""
    return Finding(rig.on_card(_gram_milliseconds, 8 * rig.size.neurons, rig.size.neurons + 21))


def tests(rig: Rig) -> Finding:
    """Run the tests marked `gpu`. The log gets each result as it comes."""
    processes = min(4, machine.cores() // _CORES_FOR_A_TEST) if rig.size.tests == FULL.tests else 0
    words = f"-m pytest tests/gpu -m gpu -v --tb=short --dist=load --numprocesses={processes}"
    command, lines = [sys.executable, "-u", *words.split(), "-k", rig.size.tests], []
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as pytest:
        for line in pytest.stdout or ():
            print(line, end="", flush=True)
            lines.append(line.strip("= \n"))
    failed = [line for line in lines if line.startswith(("FAILED", "ERROR"))][:_NAMED_FAILURES]
    faults = [f"status {pytest.returncode}", *failed] if pytest.returncode else []
    return Finding({"pytest": lines[-1] if lines else ""}, faults)


def _gram_milliseconds(rows: int, width: int) -> dict[str, float]:
    from cupy.cublas import syrk

    def timed(tile: Array) -> dict[str, float]:
        columns = tile.shape[1]
        out = library(True).zeros((columns, columns), tile.dtype)
        return {
            f"syrk of {columns} in ms": 1000 * _seconds(lambda: syrk("T", tile, out=out)),
            f"gemm of {columns} in ms": 1000 * _seconds(lambda: tile.T @ tile),
        }

    tile = _random(rows, width)
    return timed(tile) | timed(_random(rows, width + blas.margin(width, tile)))


def _random(*shape: int) -> Array:
    return library(True).asarray(np.random.default_rng(0).random(shape, np.float32))


def _seconds(launch: Callable[[], object]) -> float:
    """Time one of several launches in a row, as a pass makes them, after one that is not timed."""
    launch()
    gpu.wait()
    launches, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < _SECONDS:
        for _ in range(8):
            launch()
        gpu.wait()
        launches += 8
    return elapsed / launches
