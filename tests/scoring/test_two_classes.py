"""The positive class, weighted curves and working points, against scikit-learn's."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from pipeline import Data, InputError, StoredModel
from pipeline.data.classes import positive_among
from pipeline.reporting import page
from pipeline.scoring.scores import Ranking
from tests.steps import plain_fit


def events(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((rows, 3)), columns=["a", "b", "c"])
    rare = frame["a"] + frame["b"] + rng.standard_normal(rows) > 1.5
    weight = rng.exponential(size=rows) * (frame["c"] > -1) * np.where(frame["a"] > 0, 3, 1)
    return frame.assign(w=weight, kind=np.where(rare, "higgs", "noise"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("positive", "settings"),
    [("higgs", {}), ("higgs", {"grids": 5}), (None, {"probabilities": True})],
)
def test_curves_and_working_points_agree_with_scikit_learn(run, tmp_path, positive, settings):
    (frame := events(9000)).to_parquet(file := tmp_path / "t.parquet")
    step = plain_fit(neurons=20, test_rows=6000, precision="float64", **settings)
    tree = run(Data(file, weight="w", positive=positive), fit=step)
    fit, test, label = tree["fit"], frame[3000:], positive or "noise"
    assert (fit.attrs["positive"], fit["output"].values.tolist()) == (label, ["higgs", "noise"])
    shares = StoredModel(tmp_path / "result0.zarr").predict_proba(test)[:, int(label == "noise")]
    y = (test["kind"] == label).to_numpy()
    w = test["w"].to_numpy()
    auc = metrics.roc_auc_score(y, shares, sample_weight=w)
    area = metrics.average_precision_score(y, shares, sample_weight=w)
    assert float(fit["auc"]) == pytest.approx(auc, abs=1e-5)
    assert float(fit["average_precision"]) == pytest.approx(area, abs=1e-4)
    false, true, _ = metrics.roc_curve(y, shares, sample_weight=w, drop_intermediate=False)
    curve = np.interp(fit["false_positive_rate"], false, true)
    np.testing.assert_allclose(fit["roc"], curve, atol=2e-3)
    precision, recall, _ = metrics.precision_recall_curve(y, shares, sample_weight=w)
    halfway = float(fit["precision_curve"].sel(recall=0.5))
    assert halfway == pytest.approx(precision[recall >= 0.5][-1], abs=1e-3)
    for rate in (0.001, 0.01, 0.1):
        point = fit.to_dataset().sel(working_point=rate)
        if rate * (~y & (w > 0)).sum() < 1:  # too few rows to measure such a rate
            assert np.isnan(point["working_threshold"])
            continue
        passed = shares >= float(point["working_threshold"])
        assert w[passed & ~y].sum() <= rate * w[~y].sum()
        found = [float(point[f"working_{n}"]) for n in ("efficiency", "precision")]
        expected = metrics.precision_recall_fscore_support(
            y, passed, sample_weight=w, average="binary"
        )
        assert found == pytest.approx([expected[1], expected[0]])
        assert found[0] == pytest.approx(true[false <= rate].max(), abs=2e-3)
        assert point["working_false_rows"] == (passed & ~y & (w > 0)).sum()
    html = page.html(tree) if not settings else None
    assert not html or f"{np.average(y, weights=w):.4g} for chance" in html
    assert not html or "probability of &#39;higgs&#39;, by weight" in html


@pytest.mark.slow
def test_the_summary_has_the_table_and_says_where_negatives_are_too_few(commands):
    events(1500).to_csv("t.csv", index=False)
    command = "run", "fit", "--data", "t.csv", "--out", "o.zarr", "--set", "solver=exact"
    command += "weights=gaussian", "neurons=5"
    status, printed, _ = commands(*command, "positive=Higgs")
    assert status == 0
    assert "Working points for the probability of 'higgs'" in printed
    assert printed.count("too few negatives") == 1
    fit = json.loads(commands(*command, "positive=Higgs", "--json")[1])["steps"]["fit"]
    assert [point["efficiency"] is None for point in fit["working_points"]] == [True, False, False]
    status, _, error = commands(*command, "positive=top", "--overwrite")
    assert status == 2
    assert "Choose 'higgs' or 'noise'" in " ".join(error.split())


@pytest.mark.parametrize(
    ("classes", "wanted", "place"),
    [((0, 1), 0, 0), ((-1, 1), "-1", 0), ((False, True), "false", 0), (("1", "x"), 1, 0)],
)
def test_a_class_is_found_however_it_is_typed(classes, wanted, place):
    assert positive_among(classes, wanted) == place


@pytest.mark.parametrize("classes", [None, (0, 1, 2)])
def test_only_two_classes_have_a_positive_one(classes):
    with pytest.raises(InputError, match="one of two classes"):
        positive_among(classes, 1)


@pytest.mark.parametrize("top", [2.0, 0.0, -2.0])
def test_tied_rows_pass_together_or_not_at_all(top):
    ranking = Ranking.of(top - np.array([0, 0, 0, 1, 1]), np.array([1, 0, 0, 0, 0]))
    assert ranking.cut_at(0.25) > top
    assert ranking.above(ranking.cut_at(0.25)).tolist() == [0, 0]
    assert ranking.above(ranking.cut_at(0.5)).tolist() == [2, 1]
