"""Measure a worker's `Rates` once, and keep them in a file, so that its choices repeat."""

import hashlib
import json
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.hidden.draw import blind_layer
from pipeline.numerics import gpu
from pipeline.numerics.arrays import library
from pipeline.numerics.moments import standardised
from pipeline.settings import Fit
from pipeline.system.passes import Passes
from pipeline.terms.dense.algebra.costs import Rates, Shape
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.choices import Choices

# In operations. Below it, the wrong solver would lose less time than measuring takes.
_WORTH_MEASURING = 5e11
# Of H, for a CPU and for a GPU: the least that keep each busy.
_TRIALS = Shape(rows=4096, features=18, outputs=1, width=1018), Shape(2**17, 18, 1, 4082)
_REPEATS, _DIRECTIONS = 3, 10
# Inflating a block makes its reading so many times as dear as scaling it. A GPU keeps its blocks.
_INFLATING = 4
_SCHEDULER_SECONDS = 0.03


def with_rates(passes: Passes, choices: Choices) -> Choices:
    """Give a large problem's choices the rates of a worker."""
    if choices.shape.exact(choices.loo_rows) < _WORTH_MEASURING:
        return choices
    return replace(choices, rates=passes.call("rates", kept, choices.blocks.raw.gpu).result())


def kept(on_gpu: bool) -> Rates:
    """Read this machine's rates, which the first caller measures.

    Where no file can keep them, they are the usual ones: fresh ones would differ from run to run.
    """
    with suppress(OSError, RuntimeError):  # the latter if the user has no home
        path = _file(on_gpu)
        try:
            return _read(path)
        except (ValueError, TypeError):
            path.unlink()  # it is damaged
        except FileNotFoundError:
            pass
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder, suppress(FileExistsError):
            draft = Path(folder, path.name)
            with threadpool_limits(1):  # as on a worker, and so that one thread's clock tells
                draft.write_text(json.dumps(asdict(measured(_TRIALS[on_gpu], on_gpu))))
            os.link(draft, path)  # of workers that measure at once, the first one counts for all
        return _read(path)
    return Rates()


def measured(trial: Shape, on_gpu: bool) -> Rates:
    """Time the solvers' own routines on random rows of this shape."""
    xp, rng = library(on_gpu), np.random.default_rng(0)
    table = xp.asarray(rng.standard_normal((trial.rows, trial.features + 1)))
    rows = Rows(table[:, 1:], table[:, :1]).astype("float32")
    layer = blind_layer(Fit(neurons=trial.width - trial.features).settled(), trial.features)
    exact = Exact(Design(layer, xp.zeros(trial.width, "float32")))
    directions = xp.asarray(rng.random((trial.width + 2, _DIRECTIONS), np.float32))
    statistics, places = np.outer([-9, 9, 0, 1], np.ones(trial.features)), np.arange(trial.features)

    def seconds(work: Callable[[], object]) -> float:
        """Take the least of a few times, as the others include compiling, or another's work."""
        taken, clock = [], time.perf_counter if on_gpu else time.thread_time
        for _ in range(_REPEATS):
            started = clock()
            work()
            if on_gpu:
                gpu.wait()
            taken.append(clock() - started)
        return max(min(taken), 1e-6)

    def read() -> object:
        return standardised(table.take(xp.asarray(places), axis=1), statistics).astype("float32")

    gram, work = exact.summarise(rows), trial.gram(trial.rows) - trial.reading(trial.rows)
    speed = work / seconds(lambda: exact.summarise(rows))
    thin = seconds(lambda: exact.design.gram_times(rows, directions))
    return Rates(
        read=speed * seconds(read) * (1 if on_gpu else _INFLATING) / table.size,
        thin=speed * thin / trial.multiplying(trial.rows, 2 * _DIRECTIONS),
        eigen=speed * seconds(lambda: exact.finish(gram)) / trial.width**3,
        wait=speed * _SCHEDULER_SECONDS,
    )


def _file(on_gpu: bool) -> Path:
    """Name the file for this kind of processor, as hosts may share a home."""
    kind = gpu.description()["gpu"] if on_gpu else llvm.get_host_cpu_name()
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    name = hashlib.sha256(kind.encode()).hexdigest()[:12]
    return home / "random-feature-pipeline-rates" / f"{name}.json"


def _read(path: Path) -> Rates:
    given = json.loads(path.read_text())
    if not (isinstance(given, dict) and all(0 < rate < np.inf for rate in given.values())):
        raise ValueError(path)
    return Rates(**given)
