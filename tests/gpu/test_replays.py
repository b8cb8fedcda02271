"""The replay kernels against the CPU's compiled loops."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from pipeline import Data, Replay, Sweep
from pipeline.errors import JobError
from pipeline.numerics import kernels
from pipeline.replaying import placing
from tests import reference
from tests.gpu import card

AUTO = Replay(neurons=37, precision="float64", predictions=True)
POSTER = replace(AUTO, learner="poster")
REPLAYS = {
    "auto": AUTO,
    "late": replace(AUTO, activation="incremental_relu", delay=300, partition_rows=450),
    "plain": replace(AUTO, activation="rbf", recent_labels=False, scaling="range", warm_up=50),
    "growing": replace(AUTO, activation="sigmoid", neurons=4, max_neurons=30, delay=3),
    "poster": replace(POSTER, activation="rbf", partition_rows=333),
    "squared": replace(POSTER, activation="sigmoid", loss="squared", update="decay", rate=0.01),
    "poster_late": replace(POSTER, activation="incremental_relu", delay=40, max_neurons=60),
}


@pytest.fixture
def gpus(gpus):
    with always_on_the_device(gpus):
        yield gpus


def always_on_the_device(client):
    return card.patched(client, "pipeline.replaying.placing", "is_faster_on_gpu", lambda *_: True)


@pytest.mark.parametrize(("rows", "slowed", "chosen"), [(200, 0, 0), (400, 1, 0), (400, 0, 1)])
def test_a_long_replay_goes_to_the_device_only_if_that_is_faster(monkeypatch, rows, slowed, chosen):
    def advance(problem, gpu, *_):
        return [SimpleNamespace(seconds=1 + (gpu == slowed))]

    monkeypatch.setattr(placing, "advance", advance)
    setup, problem = SimpleNamespace(step=AUTO, first_row=0), SimpleNamespace(rows=1000 * rows)
    assert placing.is_faster_on_gpu(problem, setup, None) == chosen


def test_a_trial_leaves_no_trace_in_the_replay(run, csv, simulated):
    data, module, launches = stream(csv, 3, 300), "pipeline.replaying.placing", []
    for fewest in 301, 300:
        with card.patched(simulated, module, "_FEWEST_ROWS", fewest):
            before = card.counter(simulated, "launches")
            found = run(data, on=simulated, replay=POSTER)["replay"]
            launches.append(card.counter(simulated, "launches") - before)
    assert launches[1] > launches[0]
    assert_same(found["state"], run(data, replay=POSTER)["replay/state"])


def stream(csv, classes, rows=1400):
    """With missing labels, a class that comes late, and a drift."""
    x, y = reference.table(rows, classes=classes)
    if classes:
        y[:200] %= 2
    y = y.astype(float)
    y[1000:] = y[1000:][::-1]
    y[5::7] = np.nan
    return csv(x, y)


def assert_same(found, expected):
    """Every prediction, and the whole stored learner."""
    for got, wanted in zip(found.subtree, expected.subtree, strict=True):
        assert set(got.data_vars) == set(wanted.data_vars)
        for name, values in wanted.data_vars.items():
            if "seconds" not in name and values.dtype.kind in "fiu":
                np.testing.assert_allclose(
                    got[name], values, 1e-5, 1e-6, err_msg=f"{got.path} {name}"
                )


@pytest.mark.slow
def test_more_classes_than_a_warp_has_threads(run, csv, gpus):
    data = Data(stream(csv, 35, rows=500), task="classification")
    steps = {name: REPLAYS[name] for name in ("late", "growing", "poster", "squared")}
    assert_same(run(data, on=gpus, **steps), run(data, **steps))


@pytest.mark.slow
@pytest.mark.parametrize("classes", [None, 2])
def test_every_learner_and_activation_follows_the_cpu(run, csv, gpus, classes):
    data = Data(stream(csv, classes), task="classification" if classes else "regression")
    assert_same(run(data, on=gpus, **REPLAYS), run(data, **REPLAYS))


@pytest.mark.slow
def test_grids_are_renewed_as_on_the_cpu(run, csv, client, gpus):
    data, step = stream(csv, 3, 600), replace(AUTO, neurons=4, delay=3)
    often = "pipeline.stream.heads.online_grids", "RENEWAL_ROWS", 256
    with card.patched(gpus, *often), card.patched(client, *often):
        assert_same(found := run(data, on=gpus, replay=step), run(data, replay=step))
    unrenewed = run(data, replay=step)["replay/probability"]
    assert abs(found["replay/probability"] - unrenewed).max() > 0.01


@pytest.mark.slow
def test_a_layer_too_wide_for_the_ridge_head_or_for_one_batch(run, csv, gpus):
    data = stream(csv, 3, 300)
    steps = {"auto": replace(AUTO, neurons=1200), "poster": replace(POSTER, neurons=600)}
    assert_same(run(data, on=gpus, **steps), run(data, **steps))


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["auto", "poster"])
def test_float32_agrees_on_a_prefix_and_in_accuracy(run, gpus, learner):
    data = Data("susy-synthetic", rows=10_000)
    step = Replay(neurons=60, learner=learner, predictions=True)
    found, expected = (run(data, replay=step, **on)["replay"] for on in ({"on": gpus}, {}))
    np.testing.assert_allclose(found["probability"][:30], expected["probability"][:30], atol=1e-3)
    assert float(found["accuracy"]) == pytest.approx(float(expected["accuracy"]), abs=0.002)


@pytest.mark.slow
def test_the_partition_size_changes_no_bit(run, csv, gpus):
    data, whole = stream(csv, 3), replace(AUTO, precision="float32", delay=5)
    found = run(data, on=gpus, whole=whole, cut=replace(whole, partition_rows=301))
    np.testing.assert_array_equal(found["cut/probability"], found["whole/probability"])


@pytest.mark.slow
@pytest.mark.parametrize("step", [AUTO, POSTER], ids=["auto", "poster"])
def test_a_run_continues_on_the_other_kind_of_worker(run, csv, gpus, tmp_path, step):
    data = stream(csv, 3)
    run(Data(data, rows=500), replay=step)
    run(Data(data, rows=900), on=gpus, replay=replace(step, start_from=tmp_path / "result0.zarr"))
    last = run(data, replay=replace(step, start_from=tmp_path / "result1.zarr"))["replay"]
    whole = run(data, replay=step)["replay"]
    np.testing.assert_allclose(last["probability"], whole["probability"][900:], 1e-6, 1e-9)


class Constant:
    def predict_one(self, row):
        return 50.0

    def learn_one(self, row, label):
        pass


@pytest.mark.slow
def test_a_sweep_mixes_learners_and_reports_divergence(run, csv, gpus):
    models = {
        "auto": {},
        "single": {"precision": "float32", "learner": "poster"},
        "wild": {"learner": "poster", "rate": 9},
        "tame": {"learner": "poster", "rate": 0.001},
        "late": {"learner": "poster", "delay": 9},
        "raw": {"learner": "poster", "scaling": "range", "warm_up": 100},
        "few": {"learner": "poster", "inputs": ["x0", "x2"]},
        "guest": {"learner": Constant()},
    }
    sweep = Sweep(replace(AUTO, predictions=False), {"model": models}, repetitions=2)
    data = stream(csv, None, 600)
    found, expected = (run(data, sweep=sweep, **on)["sweep"] for on in ({"on": gpus}, {}))
    np.testing.assert_allclose(found["rmse"], expected["rmse"], 1e-4)
    assert found["rmse"].isnull().sum() == found["rmse"].sel(model="wild").size
    messages = []
    for on in ({"on": gpus}, {}):
        with pytest.raises(JobError, match="diverged at row") as raised:
            run(data, replay=replace(POSTER, rate=9), **on)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


@pytest.mark.slow
@pytest.mark.parametrize("classes", [None, 3])
def test_a_sweep_tallied_on_the_device_has_the_cpus_figures_and_curves(run, csv, gpus, classes):
    """The first partition scores no row under the delay, and the third thins the curves out."""
    x, y = reference.table(2300)
    if classes:  # which so small a learner can tell apart, so that its loss rises at the change
        y = x[:, 0].argsort().argsort() * classes // len(x)
    y = np.append(y[:1500], (y[1500:] + 1) % 3 if classes else -y[1500:]).astype(float)
    y[5::7] = np.nan
    y[[20, 2150]] *= 1 if classes else 1e9  # one restarts the learners, and one leaves the window
    step = replace(POSTER, neurons=8, predictions=False, partition_rows=450, window=70, fading=0.99)
    models = {"usual": {}, "late": {"delay": 500, "window": 600}, "warm": {"warm_up": 90}}
    sweep = Sweep(step, {"model": models, "rate": [0.001, 0.003]}, repetitions=2)
    data = Data(csv(x, y), task="classification" if classes else "regression")
    found, expected = run(data, on=gpus, sweep=sweep), run(data, sweep=sweep)
    assert expected["sweep/drifts"].any()
    for tree in found, expected:
        del tree["sweep"]["interval"]  # which has the seconds too
    assert_same(found, expected)


@pytest.mark.slow
def test_the_answers_of_a_sweep_stay_on_the_device(run, simulated):
    step = replace(POSTER, neurons=4, predictions=False)
    sweep, traffic = Sweep(step, {}, repetitions=4), []
    for rows in (2000, 8000):  # whose curves have as many points
        before = card.counter(simulated, "downloaded")
        run(Data("susy-synthetic", rows=rows), on=simulated, sweep=sweep)
        traffic.append(card.counter(simulated, "downloaded") - before)
    assert (traffic[1] - traffic[0]) / (4 * 6000) < 0.5, "bytes for each row of each learner"


@pytest.mark.slow
def test_a_worker_takes_all_its_configurations_in_one_launch(run, csv, simulated):
    sweep = Sweep(
        replace(POSTER, predictions=False), {"rate": [0.001, 0.002, 0.003]}, repetitions=2
    )
    counts = []
    for step in (sweep, replace(sweep, grid={"rate": np.linspace(0.001, 0.003, 15).tolist()})):
        before = card.counter(simulated, "launches")
        run(stream(csv, 2, 300), on=simulated, sweep=step)
        counts.append(card.counter(simulated, "launches") - before)
    assert counts[0] == counts[1] > 0


@pytest.mark.slow
def test_thread_order_and_memory_sizes_change_no_bit(run, csv, simulated):
    data, steps = stream(csv, 3), {"auto": AUTO, "poster": replace(POSTER, delay=4)}
    with always_on_the_device(simulated):
        usual = run(data, on=simulated, **steps)
    changes = {
        "backwards": card.setting(simulated, "backwards", True),
        "shared_bytes": card.setting(simulated, "shared_bytes", 2048),
        # The grids need a larger card than one on which the hidden rows take several launches.
        "memory": card.patched(simulated, "pipeline.stream.cuda.device", "_MEMORY_SHARE", 1e-9),
    }
    for name, change in changes.items():
        with change, always_on_the_device(simulated):
            found = run(data, on=simulated, **steps)
        for key in steps:
            wanted = usual[key]["probability"]
            np.testing.assert_array_equal(found[key]["probability"], wanted, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "right", "wrong"),
    [
        ("bank", "rate * error / squared_length", "rate * error"),
        ("bank", "__syncthreads();\n        if (WARP == 0)", "if (WARP == 0)"),
        ("warp", "total;\n    }\n    __syncwarp();", "total;\n    }"),
    ],
    ids=["arithmetic", "block barrier", "warp barrier"],
)
def test_a_deliberately_broken_kernel_is_caught(run, csv, simulated, part, right, wrong):
    sources = {path.stem: path.read_text() for path in Path(kernels.__file__).parent.glob("*.cu")}
    assert sources[part].count(right) == 1
    sources[part] = sources[part].replace(right, wrong)
    data = stream(csv, 3, 200)

    def compare_in_both_orders():
        for backwards in (False, True):
            with card.setting(simulated, "backwards", backwards), always_on_the_device(simulated):
                assert_same(run(data, on=simulated, replay=AUTO), run(data, replay=AUTO))

    broken = card.patched(simulated, "pipeline.numerics.kernels", "text", sources.get)
    with broken, pytest.raises((AssertionError, JobError), match=r"Not equal|diverged"):
        compare_in_both_orders()
