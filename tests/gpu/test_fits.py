"""Fits on GPU workers give the CPU's answers, and keep their rows on the device."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import Data, Fit, StoredModel, Sweep, predict
from pipeline.errors import InputError, JobError
from pipeline.numerics.arrays import namespace, to_host
from pipeline.terms.dense import machine_rates
from pipeline.terms.dense.algebra import blas
from pipeline.terms.dense.algebra.costs import Shape
from tests import reference, shop
from tests.gpu import card

SMALL = Fit(neurons=40, weights="gaussian", solver="exact", precision="float64")
SKETCHED = replace(SMALL, solver="compressive", rank=12)
SOLVERS = {
    "exact": replace(SMALL, weights="ternary", neurons=150, noise_inputs=15),
    **{solver: replace(SMALL, neurons=15, solver=solver) for solver in ("pinv", "op", "trop")},
    **{kind: replace(SKETCHED, sketch=kind) for kind in ("gaussian", "fjlt", "srht", "sparse")},
    "halko": replace(SKETCHED, solver="halko"),
    "preconditioned": replace(SMALL, solver="preconditioned", penalty=0.1, convergence=1e-10),
    "pruned": replace(SMALL, solver="pruned", rank=12, weights="pairs", scaling="robust"),
}
VARIANTS = {
    "relu": replace(SMALL, activation="relu", linear=False, loo_rows=500),
    "rbf": replace(SMALL, activation="rbf", penalty=0.1),
    "cv": replace(SMALL, plasticity="cv"),
    "power": replace(SKETCHED, power_iterations=1),
    "refined": replace(SKETCHED, refine=3),
    "auto": replace(SKETCHED, neurons=200, rank="auto", tolerance=0.05),
}


def assert_same(found, expected, tolerance):
    assert set(found.children) == set(expected.children)
    for name, child in expected.children.items():
        assert_same(found[name], child, tolerance)
    assert set(found.data_vars) == set(expected.data_vars)
    for name, wanted in expected.data_vars.items():
        if "seconds" not in name and wanted.dtype.kind in "fiu":
            scale = np.abs(wanted.values[np.isfinite(wanted.values)]).max(initial=0)
            np.testing.assert_allclose(
                found[name], wanted, tolerance, tolerance * scale, err_msg=name
            )


@pytest.mark.slow
@pytest.mark.parametrize("fits", [SOLVERS, VARIANTS], ids=["solvers", "variants"])
def test_every_solver_and_sketch_stores_what_the_cpu_does(run, csv, gpus, fits):
    data = csv(*reference.table(4800))
    found, expected = run(data, on=gpus, **fits), run(data, **fits)
    for name in fits:
        assert_same(found[name], expected[name], 1e-5)
    assert {machine["device"] for machine in found.attrs["hardware"]} == {"cuda"}
    assert all(machine["gpu"] for machine in found.attrs["hardware"])


@pytest.mark.slow
def test_passes_within_a_range_store_what_the_cpu_does(run, csv, gpus, monkeypatch):
    monkeypatch.setattr(Shape, "favours_iterating", lambda *_: True)
    monkeypatch.setattr(Shape, "passes_worth", lambda *_: 40)
    data, step = csv(*reference.table(6000)), replace(SKETCHED, convergence=1e-10)
    found = run(data, on=gpus, fit=step)["fit"]
    assert found.attrs["leave_one_out"].startswith("generalised")
    assert_same(found, run(data, fit=step)["fit"], 1e-5)


@pytest.mark.slow
def test_a_worker_measures_its_rates(gpus):
    rates = gpus.submit(machine_rates.measured, Shape(64, 3, 1, 20), True).result()
    assert all(0 < rate < np.inf for rate in vars(rates).values())


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["tanh", "cos"])
def test_a_kind_of_neuron_stores_what_the_cpu_does(run, csv, gpus, activation):
    data, step = csv(*reference.table(600)), replace(SMALL, activation=activation)
    assert_same(run(data, on=gpus, fit=step)["fit"], run(data, fit=step)["fit"], 1e-5)


@pytest.mark.slow
def test_the_search_for_a_layer_ends_as_on_the_cpu(run, csv, gpus):
    data, step = csv(*reference.table(600)), replace(SMALL, weights="auto", solver="auto")
    assert_same(run(data, on=gpus, fit=step)["fit"], run(data, fit=step)["fit"], 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 5])
def test_classes_with_weights_and_probabilities(run, csv, gpus, classes):
    x, y = reference.table(5000, classes=classes)
    x[:, 1] = np.arange(5000) % 3
    data = Data(csv(x, y), weight="x1")
    steps = {
        name: replace(step, class_weights="balanced", probabilities=True)
        for name, step in (("exact", SMALL), ("sketched", SKETCHED))
    }
    found, expected = run(data, on=gpus, **steps), run(data, **steps)
    for name in steps:
        assert_same(found[name], expected[name], 1e-4)


@pytest.mark.slow
def test_mixed_columns_and_blocks_too_short_for_cholesky(run, tmp_path, gpus):
    shop.orders(4100).to_parquet(data := tmp_path / "t.parquet")
    found, expected = (run(data, fit=SKETCHED, **on)["fit"] for on in ({"on": gpus}, {}))
    assert_same(found, expected, 1e-5)


@pytest.mark.slow
def test_predictions(run, tmp_path, gpus, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (frame := shop.graded()).to_csv("t.csv")
    run("t.csv", fit=replace(SMALL, scaling="robust"))
    arguments = "result0.zarr --data t.csv --out p.csv --cache-dir cache --scheduler"
    assert predict.main([*arguments.split(), gpus.scheduler.address]) == 0
    expected = StoredModel("result0.zarr").predict_proba(frame)
    np.testing.assert_allclose(pd.read_csv("p.csv").iloc[:, 1:], expected, 1e-8)


@pytest.mark.slow
def test_float32_and_tf32_score_as_the_cpu_does(run, csv, gpus):
    data, exact = csv(*reference.table(9000)), Fit(neurons=60, weights="gaussian", solver="exact")
    steps = {"exact": exact, "sketched": replace(exact, solver="compressive", rank=30)}
    rounded = {f"{name}_tf32": replace(step, tf32=True) for name, step in steps.items()}
    found, expected = run(data, on=gpus, **steps, **rounded), run(data, **steps)
    for name in steps:
        rmse = float(expected[name]["rmse"])
        assert float(found[name]["rmse"]) == pytest.approx(rmse, rel=1e-3)
        assert float(found[f"{name}_tf32/rmse"]) == pytest.approx(rmse, rel=0.02)
        assert float(found[f"{name}_tf32/rmse"]) != float(found[name]["rmse"])


def test_a_sweep_of_fits(run, csv, gpus):
    data = csv(*reference.table(1000))
    sweep = Sweep(SMALL, {"neurons": [10, 30], "solver": ["exact", "pinv"]}, timed=False)
    found, expected = (run(data, sweep=sweep, **on)["sweep/rmse"] for on in ({"on": gpus}, {}))
    np.testing.assert_allclose(found, expected, 1e-6)


def assert_rows_go_up_once_and_stay(run, csv, simulated, step):
    """Judged by what twice the rows add, since summaries and samples have a fixed size."""
    traffic, ways = [], ("uploaded", "downloaded", "copied")
    for rows in (2**16, 2**17):
        before = np.array([card.counter(simulated, way) for way in ways])
        run(csv(*reference.table(rows, 8)), on=simulated, fit=replace(step, test_rows=rows // 16))
        traffic.append([card.counter(simulated, way) for way in ways] - before)
    up, down, copied = (traffic[1] - traffic[0]) / (2**16 * 9 * 8)
    assert 0.9 < up < 1.5, "rows went up more than once"
    assert down < 0.02, "rows came down"
    assert copied < 0.02, "tiles were copied for a product"


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["exact", "compressive", "preconditioned"])
def test_only_blocks_go_up_and_only_summaries_come_down(run, csv, simulated, solver):
    assert_rows_go_up_once_and_stay(run, csv, simulated, replace(SKETCHED, solver=solver))


@pytest.mark.slow
def test_a_deliberate_host_copy_is_caught(run, csv, simulated):
    def gram(tiles, size, like):
        total = sum(to_host(tile).T @ to_host(tile) for tile in tiles)
        return namespace(like).asarray(total[:size, :size])

    copying = card.patched(simulated, "pipeline.terms.dense.algebra.blas", "gram", gram)
    with copying, pytest.raises(AssertionError, match="rows came down"):
        assert_rows_go_up_once_and_stay(run, csv, simulated, SMALL)
    mixing = card.patched(
        simulated, "pipeline.terms.dense.algebra.exact", "Exact.centred", lambda _, g: g + g.get()
    )
    with mixing, pytest.raises(TypeError, match="a host array met a device array"):
        run(csv(*reference.table(500)), on=simulated, fit=SMALL)


@pytest.mark.slow
def test_a_product_with_part_of_a_tile_is_caught(run, csv, simulated):
    slicing = card.patched(
        simulated, "pipeline.terms.dense.algebra.blas", "padded", lambda matrix, _: matrix
    )
    with slicing, pytest.raises(AssertionError, match="tiles were copied"):
        assert_rows_go_up_once_and_stay(run, csv, simulated, SKETCHED)


@pytest.mark.slow
def test_a_failed_cholesky_factorisation_is_an_error(simulated):
    def factor(checked):
        import cupy

        return to_host((blas if checked else cupy.linalg).cholesky(cupy.asarray(-np.eye(2))))

    assert np.isnan(simulated.submit(factor, False).result()).all()
    with pytest.raises(np.linalg.LinAlgError):
        simulated.submit(factor, True).result()


@pytest.mark.slow
def test_a_small_card_gets_smaller_tiles_and_then_a_message(run, csv, simulated):
    data = csv(*reference.table(9000))
    with card.setting(simulated, "memory", 2**21):
        assert_same(run(data, on=simulated, fit=SMALL)["fit"], run(data, fit=SMALL)["fit"], 1e-6)
        with pytest.raises(InputError, match=r"on one GPU, which has 2.00 MiB. Lower neurons"):
            run(data, on=simulated, fit=Fit(neurons=500))
        with pytest.raises(JobError, match=r"'fit' ran out of memory: .* bytes. Lower neurons"):
            run(data, on=simulated, fit=replace(SMALL, neurons=100, precision="float32"))
