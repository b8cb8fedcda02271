"""The manual's examples run, its links resolve, and its reference names every setting."""

import inspect
import re
import runpy
from dataclasses import fields

import numpy as np
import pytest

import pipeline
from pipeline import Data, Fit, Reading, Replay, Sweep
from tests import reference, shop
from tests.manual import ROOT, example


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["sigmoid", "relu", "rbf", "tanh", "cos"])
def test_the_recipe_for_predicting_gives_the_stored_score(run, csv, activation):
    x, y = reference.table(500)
    fit = run(csv(x, y), fit=Fit(neurons=30, activation=activation, grids=0, test_rows=100))["fit"]
    errors = example("store.md", "outputs")(fit, x[400:])[:, 0] - y[400:]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(float(fit["rmse"]), rel=1e-4)


@pytest.mark.slow
def test_the_example_workflow_runs(run, csv):
    steps = example("guides/workflows.md", "workflow")(neurons=120).steps
    errors = run(csv(*reference.table(600)), **steps)["ranks/rmse"].mean("repetition")
    assert errors.sel(rank=100) < errors.sel(rank=25)


@pytest.mark.slow
def test_the_example_with_a_river_learner_runs(run):
    workflow = example("guides/streams.md", "workflow")(rows=2000)
    accuracy = run(workflow.data, **workflow.steps)["rivals/accuracy"]
    assert accuracy.sel(model=["ours", "tree"]).min() > 0.7


@pytest.mark.slow
def test_the_python_examples_run(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIPELINE_CACHE_DIR", "cache")
    shop.orders().to_csv("t.csv")
    new = shop.orders(50, seed=1)
    predictions = example("guides/python.md", "train_and_predict")(client, "t.csv", new)
    assert np.corrcoef(predictions, new["price"])[0, 1] > 0.9
    x, y = reference.table(200, classes=2)
    assert example("guides/python.md", "best_classifier")(x, y).best_score_ > 0.65


@pytest.mark.parametrize("settings", [Data, Fit, Reading, Replay, Sweep])
def test_every_setting_is_documented(settings):
    page = (ROOT / "docs/reference/settings.md").read_text("utf-8")
    assert [field.name for field in fields(settings) if f"`{field.name}`" not in page] == []


def test_every_flag_and_public_name_is_documented():
    reference = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference/*.md"))
    commands = [*ROOT.glob("pipeline/*.py"), *ROOT.glob("pipeline/cli/*.py")]
    source = "".join(file.read_text("utf-8") for file in commands)
    flags = re.findall(r'"(--[a-z-]+)"', source)
    assert "--out" in flags
    assert {*flags, *pipeline.__all__} - set(re.findall(r"`([\w-]+)", reference)) == set()


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def resolves(page, link):
    """Tell whether a link leads to a file, and its anchor to a heading as GitHub names them."""
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.+)", prose_of(target), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_every_relative_link_and_anchor_resolves():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    links = [(p, link) for p in pages for link in re.findall(r"\]\(([^:)]+)\)", prose_of(p))]
    assert links
    assert [f"{page.name}: {link}" for page, link in links if not resolves(page, link)] == []


def test_every_page_that_the_code_names_exists():
    folders = "pipeline", "workflows", "benchmarks", "cluster"
    files = [
        f for name in folders for f in (ROOT / name).rglob("*") if f.suffix in (".py", ".yaml")
    ]
    pages = {page for f in files for page in re.findall(r"docs/\S+\.md", f.read_text("utf-8"))}
    assert pages
    assert [page for page in pages if not (ROOT / page).exists()] == []


@pytest.mark.parametrize(("name", "settings"), [("fit", Fit), ("replay", Replay)])
def test_the_general_workflows_offer_every_setting_with_its_default(name, settings):
    workflow = runpy.run_path(str(ROOT / "workflows" / f"{name}.py"))["workflow"]
    offered = {key: p.default for key, p in inspect.signature(workflow).parameters.items()}
    assert offered.items() >= {field.name: field.default for field in fields(settings)}.items()
