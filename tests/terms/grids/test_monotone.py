"""A monotone effect holds for every row, whatever the data says."""

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import Data, ELMClassifier, ELMRegressor, Fit, InputError, export
from pipeline.terms.grids import sizes
from pipeline.terms.grids.algebra import monotone
from tests.terms.grids.tables import mixed, rmse, stairs

PROBES = np.linspace(-0.1, 1.1, 21)


@given(st.integers(0, 2**31))
def test_cells_are_put_in_order_along_every_signed_cut(seed):
    rng, shape = np.random.default_rng(seed), (2, 3, 5, 2)  # the second has a part for gaps
    signs, strides = rng.integers(-1, 2, 4) * [1, 1, 0, 1], np.cumprod([1, *shape[:-1]])
    grid = np.c_[range(4), np.zeros((4, 2)), (2, 2, 5, 2), strides].astype(np.uint32)
    values, weights = rng.normal(size=(60, 1)).astype("f4"), rng.uniform(1, 9, 60).astype("f4")
    before = values.copy()
    monotone.put_in_order(values, weights, monotone.pairs(grid, 60, signs))
    for axis in np.flatnonzero(signs):
        cube = np.moveaxis(values.reshape(shape, order="F"), axis, 0)
        assert (signs[axis] * (cube[1] - cube[0]) >= 0).all()
    # Of a cone, the nearest point is at right angles to what it leaves. Constants are in this one.
    left = weights * (before - values)[:, 0]
    assert [left.sum(), left @ values[:, 0]] == pytest.approx([0, 0], abs=0.01)


def rises(predict, x, column, values=PROBES):
    """Give each row's change from one value of a column to the next."""
    return np.diff([predict(x.assign(**{column: at})) for at in values], axis=0)


@pytest.mark.parametrize("rows", [2000, 10_000], ids=["one shard", "two"])
def test_no_row_breaks_a_constraint_and_the_rest_is_learned(monkeypatch, rows):
    monkeypatch.setattr(sizes, "_LONE_ROWS", 5000)
    (x, y), (new, truth) = stairs(rows), stairs(300, seed=1, noise=0)
    signs = {"a": -1, "b": 1, "c": 1}
    model = ELMRegressor(effort="quick", monotone=signs).fit(x.assign(b=x.b.mask(x.d < 0.02)), y)
    for column, sign in signs.items():
        assert (sign * rises(model.predict, new, column) >= 0).all()
    # The band in `a` rises and falls. The best falling curve has its mean up to where it ends.
    best = truth - 2 * new.a.between(0.4, 0.6) + 2 * 0.21 / 0.605 * (new.a <= 0.6)
    assert rmse(model.predict(new), best) < 0.25


@pytest.mark.parametrize("sign", [1, -1])
def test_the_second_classes_probability_follows_the_sign(sign):
    x, y = stairs(1000)
    model = ELMClassifier(effort="quick", monotone={"b": sign}).fit(x, y > 1)
    found = rises(lambda rows: model.predict_proba(rows)[:, 1], x[:100], "b")
    assert (sign * found >= 0).all()
    assert (found.sum(axis=0).max() > 0.5) == (sign > 0)


def test_a_column_of_a_one_hot_run_and_a_date_can_be_constrained():
    table = mixed(1500)
    x, signs = table.drop(columns="y"), {"shape2": -1, "when": 1}
    model = ELMRegressor(effort="quick", monotone=signs).fit(x, table.y)
    assert (rises(model.predict, x[:100], "shape2", [0, 1]) <= 0).all()
    assert (rises(model.predict, x[:100], "when", x.when.sort_values()[::100]) >= 0).all()


def test_a_workflow_prepares_no_dense_layer_for_a_monotone_fit(run, tmp_path):
    x, y = stairs(400)
    x.assign(y=y).to_parquet(tmp_path / "t.parquet")
    fit = run(Data(tmp_path / "t.parquet"), it=Fit(effort="quick", monotone={"a": 1}))["it"]
    assert fit["r2"] > 0


@pytest.mark.slow
def test_the_exported_model_keeps_the_order_for_the_positive_class(commands):
    x, y = stairs(1000)
    x.assign(y=np.where(y > 1, "claim", "none")).to_csv("t.csv", index=False)
    settings = "positive=claim", 'monotone={"a":1,"b":1}', "effort=quick"
    assert commands("run", "fit", "--data", "t.csv", "--set", *settings, "--out", "m.zarr")[0] == 0
    assert export.main(["m.zarr", "--out", "m.onnx"]) == 0
    session = onnxruntime.InferenceSession("m.onnx")

    def claims(rows):
        given = {i.name: rows[[i.name]].to_numpy() for i in session.get_inputs()}
        return session.run(None, given)[-1][:, 0]

    assert (rises(claims, x[:200], "a") >= 0).all()
    assert rises(claims, x[:200], "b").min() == 0 < rises(claims, x[:200], "b").max()


@pytest.mark.parametrize(
    ("signs", "classes", "cause"),
    [({"town": 1}, 0, "no order"), ({"age": 1}, 0, "age"), ({"a": 1}, 3, "3 classes")],
)
def test_a_column_or_a_target_that_cannot_be_constrained_is_refused(signs, classes, cause):
    table, kind = mixed(300, classes=classes), ELMClassifier if classes else ELMRegressor
    with pytest.raises(InputError, match=cause):
        kind(monotone=signs).fit(table.drop(columns="y"), table.y)


@pytest.mark.parametrize("settings", [{"monotone": {"a": 2}}, {"monotone": {"a": 1}, "grids": 0}])
def test_unsound_settings_are_refused(settings):
    with pytest.raises(InputError, match="monotone"):
        Fit(**settings)
