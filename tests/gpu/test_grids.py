"""Grids on GPU workers: the bins and the kernels against plain formulas, and then whole fits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import Data, Fit, StoredModel, predict
from pipeline.numerics import kernels
from pipeline.numerics.arrays import library, namespace, to_host
from pipeline.terms.grids import sizes
from pipeline.terms.grids.algebra import bins, launches, screening, steps
from pipeline.terms.grids.algebra.damping import Damping
from pipeline.terms.grids.algebra.device_rows import DeviceRows
from tests.gpu import card
from tests.terms.grids import naive
from tests.terms.grids.naive import Grid, cells_of
from tests.terms.grids.test_steps import INPUTS, OBJECTIVES, random_rows

# In float32 the search for the dense layer magnifies rounding, which would hide a fault in grids.
SEARCHED = Fit(neurons=30, grids=16, precision="float64")
NO_WINNERS = np.zeros((0, 12, 5))


def on_a_gpu(client, function, *arguments):
    """Call it on one worker, with the arrays among its arguments on the device."""

    def call():
        moved = (library(True).asarray(a) if isinstance(a, np.ndarray) else a for a in arguments)
        return to_host(function(*moved))

    (result,) = client.run(call, workers=[min(client.nthreads())]).values()
    return result


def cell_sums_by(grids, kept):
    arrays = cells_of(grids, kept).arrays()
    return lambda binned, values: launches.cell_sums(binned, arrays, values)


def slot_sums_by(grids, kept):
    """Give the function that sums values in the `kept` slots of all these grids, in one launch."""
    plan = naive.plan_of(grids)
    firsts = np.cumsum([0, *plan.steps["slots"]]).tolist()
    places = np.concatenate(
        [first + np.asarray(own) for first, own in zip(firsts, kept, strict=False)]
    )

    def sums(binned, values):
        rows = DeviceRows(binned, values, values, Damping(1, 1, 1, plan.signs))
        found = rows.sums(rows.uploaded(plan.grids, plan.steps), firsts[-1])
        return found[namespace(values).asarray(places)]

    return sums


SUMS = cell_sums_by, slot_sums_by


def random_cells(rows=700):
    """Give grids, their cells, bins and the 0/1 matrix. Some are hashed, and one has no cell."""
    rng, grids, kept, columns = np.random.default_rng(0), [], [], []
    binned = rng.integers(0, [[4], [30], [1000], [70_000]], (4, rows)).astype(np.uint32)
    for number in range(12):
        count, hashed = 1 + number % 3, number % 2
        parts = rng.integers(2, 6, count)
        strides = rng.integers(2**32, size=count) if hashed else np.cumprod([1, *parts[:-1] + 1])
        cuts = np.c_[
            rng.permutation(4)[:count], rng.integers(2**32, size=(count, 2)), parts, strides
        ]
        slots = 0
        for source, slope, offset, part_count, stride in cuts:
            part = (slope * binned[source].astype(int) + offset) % 2**32 * part_count // 2**32
            slots += np.where(binned[source], part, part_count) * stride
        slots = slots % 2**32 >> 16 * hashed
        grids.append(Grid(cuts.astype(np.uint32), 16 * hashed, 2**16 if hashed else 6**count))
        kept.append(np.flatnonzero(np.bincount(slots) * (rng.random(slots.max() + 1) < 0.8)))
        kept[-1] = kept[-1][: 0 if number == 5 else None]
        columns.append(slots[:, None] == kept[-1])
    return grids, kept, binned, np.hstack(columns).astype(float)


def assert_products_are_right(client, width):
    (grids, kept, binned, h), rng = random_cells(), np.random.default_rng(1)
    cells = cells_of(grids, kept)
    beta = rng.standard_normal((len(cells), width), np.float32)
    outputs = on_a_gpu(client, cells.outputs, binned, beta)
    np.testing.assert_allclose(outputs, h @ beta, atol=1e-5)
    np.testing.assert_array_equal(outputs, cells.outputs(binned, beta))
    scales = np.geomspace(1e-20, 1e20, width)
    values = (rng.standard_normal((len(h), width)) * scales).astype(np.float32)
    for sums_by in SUMS:
        sums = on_a_gpu(client, sums_by(grids, kept), binned, values)
        np.testing.assert_allclose(sums / scales, h.T @ values / scales, 1e-7, 1e-10)


@pytest.mark.parametrize("width", [1, 3, 11])
def test_the_kernels_multiply_by_the_matrix_of_cells(gpus, width):
    assert_products_are_right(gpus, width)


@pytest.mark.parametrize("sums_by", SUMS)
def test_sums_have_the_same_bits_in_any_order_of_the_rows(gpus, sums_by):
    (*cells, binned, h), rng = random_cells(), np.random.default_rng(1)
    values, order = rng.standard_normal((len(h), 2), np.float32), rng.permutation(len(h))
    shuffled = on_a_gpu(gpus, sums_by(*cells), binned[:, order], values[order])
    np.testing.assert_array_equal(shuffled, on_a_gpu(gpus, sums_by(*cells), binned, values))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("sums_by", SUMS)
def test_sums_neither_overflow_nor_hide_a_value_that_is_not_a_number(gpus, sums_by):
    grid = Grid(np.array([[0, 0, 0, 1, 1]], np.uint32), 0, 2)
    values = np.tile(np.float32([1, -1, 0, 1]), (512, 1))
    values[7, 3] = np.nan
    sums = on_a_gpu(gpus, sums_by([grid], [[0]]), np.ones((1, 512), np.uint16), values)
    np.testing.assert_array_equal(sums, [[512, -512, 0, np.nan]])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "right", "wrong"),
    [
        ("cuts", "return bin ?", "return 1 ?"),
        ("cells", "low = middle + 1", "low = middle + 2"),
        ("cells", "totals[k] += beta", "totals[k] = beta"),
        ("cells", "grid + 1 : 0", "grid + 1 : grid"),
        ("steps", " + (before + lower < before)", ""),
    ],
    ids=["gaps", "search", "outputs", "sums", "carry"],
)
def test_a_deliberately_broken_kernel_is_caught(simulated, part, right, wrong):
    sources = {name: kernels.text(name) for name in ("cuts", "cells", "steps")}
    assert sources[part].count(right) == 1
    sources[part] = sources[part].replace(right, wrong)
    broken = card.patched(simulated, "pipeline.numerics.kernels", "text", sources.get)
    with broken, pytest.raises(AssertionError, match="Not equal"):
        assert_products_are_right(simulated, 3)


def test_every_kind_of_input_gets_the_bins_that_the_cpu_gives(gpus):
    rng = np.random.default_rng(0)
    block = np.c_[rng.normal(0, 9, 300), rng.integers(6, size=300), np.eye(4)[np.arange(300) % 4]]
    block[::7, :2], block[1:4, 0] = np.nan, (-1e300, 0.5, 1e300)
    inputs = [
        bins.NumberBins(0, 0, np.array([-3, 0.5, 4]), 0),
        bins.NumberBins(0, 0, np.array([]), 1),
        bins.NumberBins(1, 4, np.array([0.5, 2.5]), 2),
        bins.CategoryBins(1, np.array([4.0, 0, 2]), np.ones(3) / 3),
        bins.OneHotBins((2, 3, 4)),
    ]
    found = on_a_gpu(gpus, bins.binned, inputs, block)
    np.testing.assert_array_equal(found, bins.binned(inputs, block))


def test_the_cells_go_up_once_for_all_blocks(simulated):
    grids, kept, binned, _ = random_cells()
    cells = cells_of(grids, kept)
    beta = np.ones((len(cells), 1), np.float32)

    def uploaded(blocks):
        def multiply(binned, beta):
            return [cells.outputs(binned, beta) for _ in range(blocks)][-1]

        before = card.counter(simulated, "uploaded")
        on_a_gpu(simulated, multiply, binned, beta)
        return card.counter(simulated, "uploaded") - before

    assert uploaded(3) == uploaded(1) > binned.nbytes + beta.nbytes


@pytest.mark.parametrize("objective", OBJECTIVES[1:3], ids=repr)
@pytest.mark.parametrize("shards", [1, 2])
def test_a_sweep_gives_the_sums_that_the_cpu_gives(gpus, objective, shards):
    rows, width = random_rows(objective, np.random.default_rng(0)), objective.width
    plan = naive.plan_of(naive.random_grids(INPUTS, 8, 64, 0), 0.3, 0.4)
    first = steps.swept(rows, objective, plan, steps.CellTable.empty(width), 1)
    before = plan.coefficients(first, objective, 0)

    def swept(*arrays):
        sums = steps.swept(steps.BinnedRows(*arrays).head(190), objective, plan, before, shards)
        return np.c_[sums.keys, sums.values[:, : 2 * width + 2]]

    arrays = vars(rows).values()
    np.testing.assert_allclose(on_a_gpu(gpus, swept, *arrays), swept(*arrays), atol=1e-4)


def screened(objective, search, *arrays):
    plan, sums = screening.screen(steps.BinnedRows(*arrays), objective, search, NO_WINNERS, 8, 0)
    cuts = plan.cells(sums.keys).cuts.ravel()
    return np.r_[cuts, plan.steps["penalty"], sums.values[:, : 2 * objective.width + 2].ravel()]


@pytest.mark.parametrize(
    ("objective", "copies", "sign", "pilot_rows"),
    [(OBJECTIVES[1], 1, 0, 3000), (OBJECTIVES[2], 1, 1, 1000), (OBJECTIVES[3], 12, 0, 2500)],
    ids=["all rows", "monotone", "many inputs"],
)
def test_a_screening_chooses_the_cpus_grids(gpus, objective, copies, sign, pilot_rows):
    rng = np.random.default_rng(0)
    rows = random_rows(objective, rng, 3000)
    binned = naive.random_bins(INPUTS * copies, 3000, rng)
    rows.scores[:, 0] -= 3 * ((binned[0] > 17) & (binned[2] < 3))
    inputs = screening.described(INPUTS * copies, {})
    inputs[0, -1] = sign
    given = objective, screening.Search(inputs, pilot_rows, 3000, 24, 0.3)
    arrays = vars(replace(rows, bins=binned)).values()
    found = on_a_gpu(gpus, screened, *given, *arrays)
    np.testing.assert_allclose(found, screened(*given, *arrays), 1e-9, 2e-2)


def test_more_candidates_take_hardly_more_launches(simulated):
    arrays, counts = vars(random_rows(OBJECTIVES[0], np.random.default_rng(0))).values(), []
    for candidates in 8, 48:
        search = screening.Search(screening.described(INPUTS, {}), 200, 200, candidates, 0.3)
        before = card.counter(simulated, "launches")
        on_a_gpu(simulated, screened, OBJECTIVES[0], search, *arrays)
        counts.append(card.counter(simulated, "launches") - before)
    assert counts[1] - counts[0] < 8 * 40 / 4


def stepped_table(classes, rows=900):
    """Make synthetic rows with thresholds, a category, gaps and weights."""
    rng = np.random.default_rng(0)
    a, b, kind = *rng.normal(size=(2, rows)), rng.integers(4, size=rows)
    y = 2 * ((a > 0.3) ^ (kind < 2)) + np.sin(b) + rng.normal(0, 0.2, rows)
    if classes:
        y = np.array(list("pqr"))[np.argsort(y.argsort()) * classes // rows]
    frame = pd.DataFrame({"a": a, "b": b, "kind": np.array(list("wxyz"))[kind], "y": y})
    frame.loc[::13, "b"] = frame.loc[::17, "kind"] = np.nan
    return frame.assign(weight=np.arange(rows) % 3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:New to the model")
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_whole_fit_and_its_predictions_agree_with_the_cpu(
    run, tmp_path, gpus, monkeypatch, classes
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sizes, "_HOST_ROWS", 0)
    (frame := stepped_table(classes)).to_csv("t.csv", index=False)
    data = Data("t.csv", target="y", weight="weight" if classes == 3 else None)
    step = replace(SEARCHED, class_weights="balanced") if classes == 3 else SEARCHED
    found, expected = run(data, on=gpus, fit=step)["fit"], run(data, fit=step)["fit"]
    np.testing.assert_array_equal(found["model/grids/cuts"], expected["model/grids/cuts"])
    metric = "log_loss" if classes else "rmse"
    assert float(found[metric]) == pytest.approx(float(expected[metric]), rel=1e-4)

    frame.loc[::5, "kind"] = "never seen"
    frame.to_csv("new.csv", index=False)
    arguments = "result0.zarr --data new.csv --out p.csv --cache-dir cache --scheduler"
    assert predict.main([*arguments.split(), gpus.scheduler.address]) == 0
    for store, tolerance in ("result0.zarr", 1e-6), ("result1.zarr", 1e-4):
        model = StoredModel(store)
        wanted = model.predict_proba(frame) if classes else np.c_[model.predict(frame)]
        predicted = pd.read_csv("p.csv").iloc[:, -(classes or 1) :]
        np.testing.assert_allclose(predicted, wanted, atol=tolerance)


@pytest.mark.slow
def test_the_default_in_float32_scores_as_the_cpu_does_on_groups(run, tmp_path, gpus):
    stepped_table(0).assign(site=np.arange(900) % 45).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    data, step = Data(path, target="y", groups="site"), Fit(neurons=30, grids=16)
    found, expected = run(data, on=gpus, fit=step)["fit"], run(data, fit=step)["fit"]
    np.testing.assert_array_equal(found["model/grids/cuts"], expected["model/grids/cuts"])
    assert float(found["rmse"]) == pytest.approx(float(expected["rmse"]), rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "roles"),
    [
        ({"loss": "poisson", "monotone": {"a": 1}}, {"exposure": "years"}),
        ({"loss": "quantile", "quantile": (0.1, 0.9), "neurons": 10}, {}),
        ({"loss": "huber", "neurons": 10}, {}),
        ({"loss": "tweedie", "neurons": 10}, {"time": "day"}),
    ],
    ids=["poisson", "quantiles", "huber", "trend"],
)
def test_shards_on_the_device_learn_a_loss_as_the_cpu_does(
    run, tmp_path, gpus, monkeypatch, settings, roles
):
    monkeypatch.setattr(sizes, "_LONE_ROWS", 0)
    frame, rng = stepped_table(0, rows=6000), np.random.default_rng(1)
    frame = frame.assign(years=rng.uniform(0.1, 1, 6000), day=np.arange(6000) // 10)
    frame["y"] = rng.poisson(frame.years * np.exp(frame.y))
    frame.to_parquet(path := tmp_path / "t.parquet")
    data = Data(path, target="y", task="regression", **roles)
    step = Fit(grids=8, precision="float64", **settings)
    run(data, on=gpus, fit=step), run(data, fit=step)
    rows = frame.dropna()
    found, expected = (StoredModel(tmp_path / f"result{i}.zarr").predict(rows) for i in (0, 1))
    assert np.std(found - expected) < 0.02 * np.std(expected)
