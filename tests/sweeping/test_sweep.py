from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipeline import InputError, Sweep
from pipeline.cli import workflow_file
from pipeline.sweeping.families import families
from tests import reference
from tests.steps import plain_fit

SLIDES = Path(__file__).parents[2] / "workflows" / "slides"


def test_each_cell_is_the_fit_that_it_names(run, csv):
    base = plain_fit(seed=5, neurons=30)
    variants = {"plain": {}, "small": {"solver": "compressive", "rank": 8}}
    sweep = Sweep(base, {"model": variants, "plasticity": ["off", 0.2]}, repetitions=3)
    single = replace(base, solver="compressive", rank=8, plasticity=0.2, seed=7)
    tree = run(csv(*reference.table(9000)), sweep=sweep, single=single)
    swept = tree["sweep"].dataset
    assert dict(swept["rmse"].sizes) == {"model": 2, "plasticity": 2, "repetition": 3}
    cell = swept.sel(model="small", plasticity="0.2", repetition=2)
    assert cell["rmse"] == tree["single/rmse"]
    np.testing.assert_array_equal(cell["relevance"], tree["single/relevance"])
    assert len(np.unique(swept["rmse"])) == 12
    assert (swept["train_seconds"] > 0).all()
    assert (swept["test_seconds"] > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "size"),
    [
        *(({"solver": solver}, "neurons") for solver in ("exact", "pinv", "op", "trop")),
        ({"weights": "binary", "plasticity": 0.3}, "neurons"),
        ({"weights": "orthogonal", "plasticity": "off"}, "neurons"),
        ({"activation": "rbf"}, "neurons"),
        *(({"solver": "halko", "sketch": s}, "rank") for s in ("gaussian", "fjlt", "srht")),
        ({"solver": "halko", "power_iterations": 1}, "rank"),
    ],
)
def test_sizes_that_nest_share_a_summary_and_get_the_same_results(run, csv, settings, size):
    alone = Sweep(plain_fit(neurons=50, precision="float64", **settings), {size: [25, 4, 12]})
    shared = replace(alone, timed=False)
    assert families(list(alone.cells()), timed=True) == [[0], [1], [2]]
    assert families(list(shared.cells()), timed=False) == [[1, 2, 0]]
    tree = run(csv(*reference.table(5000)), alone=alone, shared=shared)
    np.testing.assert_allclose(tree["shared/rmse"], tree["alone/rmse"], rtol=1e-7)
    assert tree["shared/train_seconds"].isnull().all()


@pytest.mark.parametrize(
    ("fit", "size"),
    [
        (plain_fit(plasticity="cv"), "neurons"),
        (plain_fit(weights="auto"), "neurons"),
        (plain_fit(solver="auto"), "neurons"),
        (plain_fit(solver="compressive"), "neurons"),
        (plain_fit(solver="compressive"), "rank"),
        (plain_fit(solver="halko", sketch="sparse"), "rank"),
    ],
)
def test_sizes_that_do_not_nest_stay_apart(fit, size):
    assert families(list(Sweep(fit, {size: [300, 400]}).cells()), timed=False) == [[0], [1]]


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"nerons": [1]}, {}, "Choose from: inputs, neurons"),
        ({"neurons": []}, {}, "empty"),
        ({"neurons": [5, 5]}, {}, "repeats"),
        ({"neurons": [5, -1]}, {}, "a whole number"),
        ({"neurons": range(1000)}, {"repetitions": 1000}, "1,000,000 fits"),
        ({"neurons": [5, 9], "m": {"a": {"neurons": 7}}}, {}, "both set neurons"),
        ({"seed": [0, 1]}, {"repetitions": 2}, "both set seed"),
        ({"rmse": {"a": {}}}, {}, "Rename that axis"),
        ({"neurons": [5]}, {"plots": [("neurons", "accuracy")]}, "Cannot plot"),
    ],
)
def test_a_bad_sweep_is_refused(run, csv, grid, options, message):
    with pytest.raises(InputError, match=message):
        run(csv(*reference.table(50)), sweep=Sweep(plain_fit(), grid, **options))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("variants", "neurons=5,10"),
        ("compression", "neurons=20,70"),
        ("weights", "neurons=5,10"),
        ("noise", "neurons=10"),
        ("relevance", "neurons=10"),
    ],
)
def test_each_workflow_of_the_slides_stores_its_grid_and_figure(run, csv, tmp_path, name, settings):
    steps = workflow_file.load(SLIDES / f"{name}.py", [settings, "repetitions=2"]).steps
    errors = run(csv(*reference.table(200)), **steps)[name]["standardised_rmse"]
    assert errors.shape == tuple(map(len, steps[name].axes().values()))
    assert np.isfinite(errors).all()
    assert (tmp_path / f"result0-{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_california_reaches_the_slides_error_and_rank_400_is_close(run, real_data):
    models = {"exact": {}, "sketched": {"solver": "compressive", "sketch": "fjlt", "rank": 400}}
    sweep = Sweep(plain_fit(weights="ternary"), {"model": models}, repetitions=3)
    tree = run("california", data_dir=real_data, sweep=sweep)
    exact, sketched = tree["sweep/standardised_mse"].mean("repetition")
    assert exact <= 0.245
    assert sketched <= exact + 0.01
