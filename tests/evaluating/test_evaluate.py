"""The command's figures are scikit-learn's, and its status can gate a job."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from pipeline import Data, Fit, InputError, Replay, StoredModel
from pipeline.evaluating import score_pass
from tests import shop
from tests.steps import plain_fit

WITH_GRIDS = Fit(neurons=20, weights="gaussian", grids=20, test_rows=100)
CALIBRATED = plain_fit(neurons=20, probabilities=True, test_rows=100)
slow = pytest.mark.slow


def noisy(rows, seed, labels=("cheap", "dear")):
    """Give a fifth of the rows the first label, so that no model is perfect."""
    table = shop.graded(rows, seed, labels)
    return table.assign(grade=table["grade"].mask(table.index % 5 == 0, labels[0]))


def of_classes(model, table, commonest, positive=None, weight=None):
    true, predicted = table["grade"], model.predict(table).tolist()
    shares, classes = model.predict_proba(table), model.classes.tolist()
    weights = table.get(weight)
    found = {
        "balanced_accuracy": sk.balanced_accuracy_score(true, predicted, sample_weight=weights),
        "majority_accuracy": np.average(true == commonest, weights=weights),
        "log_loss": sk.log_loss(true, shares, labels=classes, sample_weight=weights),
    }
    for prefix in ["", *["weighted_"] * bool(weight)]:
        found[f"{prefix}accuracy"] = sk.accuracy_score(true, predicted, sample_weight=weights)
        if len(classes) == 2:
            place = classes.index(positive or classes[1])
            ranked = true == classes[place], shares[:, place]
            found[f"{prefix}auc"] = sk.roc_auc_score(*ranked, sample_weight=weights)
            precision = sk.average_precision_score(*ranked, sample_weight=weights)
            found[f"{prefix}average_precision"] = precision
    return found


def of_values(true, predicted, training):
    mean = np.broadcast_to(training.mean(axis=0), true.shape)
    standardised = sk.mean_squared_error(
        *(np.divide(y, training.std(0)) for y in (true, predicted))
    )
    return {
        "rmse": sk.mean_squared_error(true, predicted) ** 0.5,
        "mae": sk.mean_absolute_error(true, predicted),
        "r2": sk.r2_score(true, predicted),
        "mean_rmse": sk.mean_squared_error(true, mean) ** 0.5,
        "mean_mae": sk.mean_absolute_error(true, mean),
        "standardised_mse": standardised,
        "standardised_rmse": standardised**0.5,
    }


def agree(found, expected, rel=1e-9):
    """Scores that share 16 significant bits count as tied, which can move an area a little."""
    for name, value in expected.items():
        slack = 1e-4 if name.endswith(("auc", "average_precision")) else 0
        assert found[name] == pytest.approx(value, rel=rel, abs=slack), name


@pytest.fixture(autouse=True)
def _several_blocks(monkeypatch):
    monkeypatch.setattr(score_pass, "_SHORT_BLOCK", 300)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "step"),
    [
        (("cheap", "dear"), CALIBRATED),
        ((False, True), CALIBRATED),
        ((7, 3, 2**60 + 1), CALIBRATED),
        pytest.param(("cheap", "dear"), WITH_GRIDS, marks=slow),
        pytest.param(("a", "b", "c"), WITH_GRIDS, marks=slow),
    ],
)
def test_a_classifier_has_scikit_learns_figures_in_all_and_by_a_column(
    trained, evaluate, labels, step
):
    model, new = trained(noisy(800, 0, labels), step), noisy(1000, 1, labels)
    found = evaluate(new.iloc[:, ::-1], "--by", "colour")
    (figures,) = found["models"]
    assert (found["rows"], figures["step"], Path(figures["store"]).name) == (1000, "it", "m.zarr")
    agree(figures, of_classes(model, new, labels[0]))
    assert [part["value"] for part in figures["by"]] == ["blue", "green", "red", None]
    for part, (_, rows) in zip(figures["by"], new.groupby("colour", dropna=False), strict=True):
        agree(part, of_classes(model, rows, labels[0]) | {"rows": len(rows)})


@pytest.mark.slow
def test_weights_and_the_positive_class_are_those_of_the_fit(trained, evaluate):
    train, new = (noisy(800, seed).assign(w=lambda t: t["units"] % 7) for seed in (0, 1))
    model = trained(train, CALIBRATED, target="grade", weight="w", positive="cheap")
    (figures,) = evaluate(new)["models"]
    agree(figures, of_classes(model, new, "cheap", "cheap", "w"))
    point, shares = figures["working_points"][-1], model.predict_proba(new)[:, 0]
    recall = sk.recall_score(
        new["grade"] == "cheap", shares >= point["threshold"], sample_weight=new["w"]
    )
    assert (figures["positive"], point["efficiency"]) == ("cheap", pytest.approx(recall))
    unweighted = evaluate(new.drop(columns="w"))
    assert "weighted_auc" not in unweighted["models"][0]
    assert "lacks the weights 'w'" in evaluate.messages
    evaluate(new.assign(w=-1), status=2)
    assert "holds -1" in evaluate.messages


@pytest.mark.slow
def test_models_of_different_positive_classes_get_a_note(trained, evaluate):
    trained(noisy(300, 0), target="grade")
    trained(noisy(300, 0), out="n.zarr", target="grade", positive="cheap")
    for other, noted in ("m.zarr", False), ("n.zarr", True):
        notes = evaluate(noisy(200, 1), stores=("m.zarr", other))["notes"]
        assert any("positive classes differ" in note for note in notes) == noted


@pytest.mark.parametrize(
    ("targets", "step"),
    [
        (["price"], None),
        (["price", "units"], None),
        pytest.param(["price"], WITH_GRIDS, marks=slow),
    ],
)
def test_a_regression_has_scikit_learns_figures(trained, evaluate, targets, step):
    train, new = shop.orders(800), shop.orders(1000, seed=1)
    model = trained(train, step, target=targets)
    new.loc[:29, "price"], new["region"] = np.nan, new.index % 3 * 10
    found = evaluate(new, "--by", "region")
    assert (found["rows"], found["unusable_rows"]) == (970, 30)
    (figures,), known = found["models"], new[30:]
    assert [part["value"] for part in figures["by"]] == [0, 10, 20]
    parts = [known, *(rows for _, rows in known.groupby("region"))]
    for part, rows in zip([figures, *figures["by"]], parts, strict=True):
        predicted = model.predict(rows).reshape(len(rows), -1)
        agree(part, of_values(rows[targets].values, predicted, train[targets].values[:-100]))


@pytest.mark.parametrize("table", [shop.orders(600), noisy(600, 0)])
def test_a_runs_own_test_rows_give_its_figures_under_its_names(trained, evaluate, table):
    trained(table)
    (figures,) = evaluate(table[-100:])["models"]
    shared = {n: v for n, v in trained.figures.items() if n in figures and isinstance(v, float)}
    assert shared.keys() >= ({"rmse", "mean_rmse"} if "price" in table else {"auc", "accuracy"})
    agree(figures, shared, rel=2e-5)  # the run scored in float32


@slow
def test_a_replays_model_is_evaluated_and_compared_with_its_rows(trained, evaluate):
    model, new = trained(noisy(1500, 0), Replay(neurons=20)), noisy(500, 1)
    found = evaluate(new.assign(size=new["size"] * 10))
    expected = of_classes(model, new.assign(size=new["size"] * 10), "cheap")
    agree(found["models"][0], {name: expected[name] for name in ("accuracy", "majority_accuracy")})
    agree(evaluate(new)["models"][0], {"auc": of_classes(model, new, "cheap")["auc"]})
    assert [name for name, column in found["drift"].items() if column["flagged"]] == ["size"]


def test_slices_by_dates_and_by_the_target(trained):
    model, new = trained(noisy(400, 0)), noisy(300, 1)
    new["month"] = new["when"].dt.to_period("M").dt.to_timestamp()
    months = {part["value"]: part["rows"] for part in model.evaluate(new, by="month")["by"]}
    assert months == new["month"].dt.strftime("%Y-%m-%d").value_counts().to_dict()
    for part in model.evaluate(new, by="grade")["by"]:
        predicted = model.predict(new[new["grade"] == part["value"]])
        assert (part["auc"], part["accuracy"]) == (None, (predicted == part["value"]).mean())


def test_python_gives_what_the_command_does_even_after_a_pickle(trained, evaluate):
    model, new = trained(shop.orders()), shop.orders(200, seed=1).assign(units=0)
    printed, found = evaluate(new), pickle.loads(pickle.dumps(model)).evaluate(new)
    agree(found, {n: v for n, v in printed["models"][0].items() if isinstance(v, float)})
    assert (found["rows"], found["drift"]) == (200, printed["drift"])
    assert found["drift"]["units"]["flagged"]
    with pytest.raises(InputError, match="lacks the model's target 'price'"):
        model.evaluate(new.drop(columns="price"))


@slow
def test_the_difference_of_two_models_has_a_paired_interval(trained, evaluate):
    train, new = noisy(800, 0), noisy(3000, 1)
    first = trained(train)
    second = trained(train.drop(columns="member"), out="other.zarr")
    found = evaluate(new, stores=("m.zarr", "other.zarr"))
    (difference,), models = found["differences"], found["models"]
    assert "majority_accuracy" not in difference
    assert difference["auc"]["difference"] == pytest.approx(models[1]["auc"] - models[0]["auc"])
    gains = np.subtract(
        *(model.predict(new) == new["grade"] for model in (second, first)), dtype=int
    )
    accuracy = difference["accuracy"]
    assert accuracy["difference"] == pytest.approx(gains.mean())
    half = 1.96 * gains.std() / len(new) ** 0.5
    assert (accuracy["high"] - accuracy["low"]) / 2 == pytest.approx(half, rel=0.25)
    same = evaluate(new, stores=("m.zarr", "m.zarr"))["differences"][0]["auc"]
    assert same == {"difference": 0, "low": 0, "high": 0}


@slow
def test_repeated_rows_of_one_group_do_not_narrow_the_interval(trained, evaluate):
    train, new = (shop.orders(400, seed).assign(g=np.arange(400)) for seed in (0, 1))
    for out, neurons in ("m.zarr", 5), ("other.zarr", 40):
        trained(train, plain_fit(neurons=neurons), out, target="price", groups="g")
    once, ninefold = (
        evaluate(rows, stores=("m.zarr", "other.zarr"))["differences"][0]["rmse"]
        for rows in (new, pd.concat([new] * 9))
    )
    assert ninefold == pytest.approx(once)


@slow
def test_requirements_set_the_status(trained, evaluate):
    trained(noisy(600, 0))
    new = noisy(300, 1)
    evaluate(new, "--require", "auc>=0.7", "rows > 299", "--require", "drift<1")
    found = evaluate(new, "--require", "auc>=0.7", "auc>.999", "--out", "page.html", status=3)
    assert [tested["met"] for tested in found["requirements"]] == [True, False]
    assert "Not met: auc>.999" in evaluate.messages
    assert "Not met" in Path("page.html").read_text()
    evaluate(new.assign(size=new["size"] * 10), "--require", "drift<1", status=3)
    undefined = evaluate(new[new["grade"] == "dear"], "--require", "auc<=1", status=3)
    assert undefined["requirements"][0]["value"] is None


@slow
def test_bad_input_gets_status_2_and_its_cause(trained, evaluate):
    trained(noisy(400, 0))
    trained(shop.orders(), out="values.zarr")
    new = noisy(1200, 1)
    for table, options, cause in [
        (new.drop(columns="grade"), [], "lacks the model's target 'grade'"),
        (new.drop(columns="size"), [], "lacks the column 'size'"),
        (new.assign(grade=None), [], "No row has a value of the target"),
        (new[:0], [], "No row has a value of the target"),
        (new.replace({"grade": {"dear": "free"}}), [], "unknown class 'free'"),
        (new, ["--require", "f1>0.5"], "'f1', which is not a metric"),
        (new, ["--require", "rmse<1"], "'rmse', which is not a metric"),
        (new, ["--require", "weighted_auc>0"], "'weighted_auc', which is not a metric"),
        (new, ["--require", "auc"], "Write it in quotes"),
        (new, ["--by", "nothing"], "'nothing', which is not a column"),
        (new, ["--by", "order"], "too many for --by"),
        (new, ["--step", "other"], "no model in a step 'other'"),
        (new, ["--out", "new.csv", "--overwrite"], "ending in .html"),
    ]:
        assert evaluate(table, *options, status=2) is None
        assert cause in evaluate.messages
    evaluate(new, stores=("m.zarr", "values.zarr"), status=2)
    assert "is a regression of 'price'" in evaluate.messages


@pytest.mark.slow
def test_the_training_file_itself_gets_a_warning(trained, commands):
    trained(shop.orders())
    shop.orders(seed=1).to_parquet("fresh.parquet")
    for file, warned in ("m.zarr.parquet", True), ("fresh.parquet", False):
        status, _, err = commands("evaluate", "m.zarr", "--data", file)
        assert (status, "trained on this data" in err) == (0, warned)


@slow
def test_the_tables_and_the_page_show_users_text_as_text(trained, commands):
    name, labels = "<b>[red]c", ("<script>", "$x^$")
    train, new = (noisy(400, seed, labels).rename(columns={"colour": name}) for seed in (0, 1))
    trained(train)
    trained(train, CALIBRATED, "other.zarr")
    new.assign(**{name: "<i>\x1b[0m"}).to_parquet("new.parquet")
    options = "--data", "new.parquet", "--by", name, "--out", "page.html"
    status, out, err = commands("evaluate", "m.zarr", "other.zarr", *options)
    assert status == 0, err
    for words in (name, "majority_accuracy", "other.zarr (it) minus m.zarr (it)", "Drift in"):
        assert words in out
    assert "\x1b" not in out + err
    page = Path("page.html").read_text()
    assert not any(tag in page for tag in ("<script", "<i>", name))
    for words in ("always the commonest class", "paired 95%", "Drift by column", "Confusion"):
        assert words in page


@slow
def test_generated_data_and_a_file_without_a_header(commands, run, csv):
    run(Data("sea", rows=2000), fit=plain_fit(neurons=10))
    status, out, err = commands("evaluate", "result0.zarr", "--data", "sea", "--json")
    assert (status, json.loads(out)["synthetic"]) == (0, True), err
    assert json.loads(out)["models"][0]["accuracy"] > 0.75
    rows = np.random.default_rng(0).uniform(0, 10, (200, 3))
    labels = StoredModel("result0.zarr").predict(rows)
    np.savetxt("bare.csv", np.column_stack([rows, labels]), "%.17g", ",")
    _, out, _ = commands("evaluate", "result0.zarr", "--data", "bare.csv", "--json")
    assert json.loads(out)["models"][0]["accuracy"] == 1
    np.savetxt("bare.csv", rows, "%.17g", ",")
    status, _, err = commands("evaluate", "result0.zarr", "--data", "bare.csv")
    assert (status, "lacks the model's target" in err) == (2, True)


def test_the_slices_of_many_rows_share_their_bins_at_little_cost(trained, monkeypatch):
    model, new = trained(noisy(600, 0)), noisy(6000, 1).assign(part=np.arange(6000) % 3)
    fine = model.evaluate(new, by="part")
    monkeypatch.setattr(score_pass, "_MANY_ROWS", 0)
    monkeypatch.setattr(score_pass, "_BITS", 0)
    coarse = model.evaluate(new, by="part")
    assert coarse["auc"] == fine["auc"]
    errors = [abs(a["auc"] - b["auc"]) for a, b in zip(coarse["by"], fine["by"], strict=True)]
    assert 0 < max(errors) < 1e-4


@slow
def test_two_steps_of_a_store_of_format_1(commands):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/version-1.zip", "old.zarr")
    rows = np.random.default_rng(0).uniform(0, 10, (1000, 3)) * [1, 1, 10]
    new = pd.DataFrame(rows, columns=["x1", "x2", "x3"]).assign(label=rows[:, :2].sum(axis=1) <= 8)
    new.astype({"label": int}).to_csv("new.csv", index=False)
    for steps in ("fit", "replay"), ("replay", "fit"):
        options = "--data", "new.csv", "--step", steps[0], "--step", steps[1], "--json"
        status, out, err = commands("evaluate", "old.zarr", *options)
        assert status == 0, err
        found = json.loads(out)
        assert [name for name, column in found["drift"].items() if column["flagged"]] == ["x3"]
        for step, figures in zip(steps, found["models"], strict=True):
            predicted = StoredModel("old.zarr", step).predict(new)
            agree(figures, {"accuracy": (predicted == new["label"]).mean()})
