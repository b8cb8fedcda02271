import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

from pipeline import Data, Replay, Sweep, Workflow
from pipeline.reporting import band_charts, charts
from pipeline.reporting.page import is_report
from tests import shop
from tests.running import ran
from tests.steps import plain_fit

HOSTILE = "<script>$x^$</script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.charts = set(), "", {}
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if source := dict(attributes).get("src"):
            svg = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
            self.charts[dict(attributes)["alt"]] = list(ElementTree.fromstring(svg).itertext())

    def handle_data(self, data):
        self.text += f" {data}"


@pytest.fixture
def report(commands):
    def report(frame, **steps):
        frame.rename(columns={"size": HOSTILE}).to_csv("t.csv", index=False)
        summary = ran(Workflow(Data("t.csv"), steps), "m.zarr")
        assert commands("report", "m.zarr", "--out", "r.html")[0] == 0
        return summary["steps"], Page("r.html")

    return report


@pytest.mark.slow
def test_two_classes_with_every_kind_of_step(report):
    small = plain_fit(neurons=10)
    sweep = Sweep(small, {"neurons": [5, 20]}, plots=[("neurons", "auc")])
    figures, page = report(
        shop.graded(labels=(HOSTILE, "z")), a=small, b=Replay(neurons=10), c=sweep
    )
    assert next(iter(page.charts)) == "Importance"
    assert HOSTILE in page.charts["Importance"]
    assert HOSTILE in page.charts[f"Effect of {HOSTILE}"]
    assert {name for name in page.charts if not name.startswith("Effect of")} == {
        "Importance",
        *(
            "ROC",
            "Scores of each class",
            "Precision and recall",
            "Confusion matrix",
            "Calibration",
            "Lift",
            "Penalty curve",
        ),
        *("Singular values", "Accuracy over time", "Leading heads", "Error against time"),
        "auc against neurons",
    }
    fit = figures["a"]
    assert f"{fit['accuracy']:.4g} {fit['majority_accuracy']:.4g} for always" in page.text
    assert f"{figures['b']['no_change_accuracy']:.4g} for repeating" in page.text
    assert re.search("Fingerprint sha256:[0-9a-f]{64}", page.text)
    assert not page.tags & {"script", "link", "a", "iframe"}
    assert HOSTILE in page.text
    assert "observed share" in page.charts["Calibration"]
    assert HOSTILE in page.charts["Confusion matrix"]


DENSE_CHARTS = {"Penalty curve", "Singular values"}


@pytest.mark.slow
def test_a_fit_is_described_by_the_terms_that_it_kept(report):
    x = np.random.default_rng(0).integers(0, 6, (3000, 2))
    board = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x.sum(axis=1) % 2 + 0.5})
    gridded = plain_fit(neurons=3, grids=8)
    sweep = Sweep(gridded, {"neurons": [2, 3]}, plots=[("column", "relevance")])
    figures, page = report(board, a=gridded, b=sweep)
    assert set(xr.open_datatree("m.zarr", engine="zarr")["a/model"].children) >= {"grids"}
    assert figures["a"]["dense_share"] == 0
    words = re.search("A fit of (.*?) on ", page.text)[1]
    assert f"{figures['a']['kept_cells']:,} cells" in words
    assert "neurons" not in words
    assert "Residuals of y" in page.charts
    assert not DENSE_CHARTS & set(page.charts)


@pytest.mark.slow
def test_a_fit_with_both_terms_has_the_dense_charts(report):
    figures, page = report(shop.orders(), a=plain_fit(neurons=10, grids=8))
    assert 0 < (share := figures["a"]["dense_share"]) < 1
    assert f"a share of {share:.2g} of 10" in page.text
    assert set(page.charts) >= DENSE_CHARTS


@pytest.mark.slow
def test_regression_and_what_a_report_may_replace(report, commands):
    steps = {"a": plain_fit(neurons=10), "b": plain_fit(neurons=5, solver="pinv")}
    figures, page = report(shop.orders(), **steps, c=Replay(neurons=10))
    assert set(page.charts) >= {"Residuals of price", "Error over time", "Error against time"}
    assert set(page.charts) >= {"Calibration of price", "Lift of price"}
    assert f"{figures['a']['mean_rmse']:.4g} for always the mean" in page.text
    assert commands("report", "m.zarr", "--out", "r.html")[0] == 0
    assert "is not a report" in commands("report", "m.zarr", "--out", "t.csv")[2]
    assert "not a result store" in commands("report", "t.csv", "--out", "s.html")[2]


@pytest.mark.slow
def test_the_charts_follow_the_positive_class_and_mark_its_threshold(commands):
    shop.graded().to_csv("t.csv", index=False)
    steps = {"a": plain_fit(neurons=10, threshold=0.3)}
    ran(Workflow(Data("t.csv", positive="cheap"), steps), "m.zarr")
    assert commands("report", "m.zarr", "--out", "r.html")[0] == 0
    page = Page("r.html")
    assert "probability of cheap" in page.charts["Effect of size"]
    assert "the decision" in page.charts["Precision and recall"]
    assert "probability 0.3" in page.text


def test_a_store_without_importance_or_bands_shows_its_relevance():
    step = xr.Dataset({"relevance": ("column", [1.0, 2.0])}, {"column": ["a", "b"]})
    drawn = [*band_charts.of_step(step), *charts.of_step(step)]
    assert [chart.title for chart in drawn] == ["Variable relevance"]


@pytest.mark.parametrize(
    ("targets", "drawn"), [([1, 2, 5], [5 / 3, 3.5 / 3, 1]), ([-3, 2, 5], [5, 3.5, 2.2])]
)
def test_lift_is_the_running_mean_from_the_top_over_that_of_all(targets, drawn):
    shares = [0.2, 0.4, 0.4]
    table = {"share": shares, "prediction": [1, 2, 3], "target": targets}
    padded = {f"band_{n}": (("band", "output"), np.c_[[*v, np.nan]]) for n, v in table.items()}
    _, lift = band_charts.of_step(xr.Dataset(padded, {"output": ["y"]}))
    lift.draw(axes := Figure().add_subplot())
    np.testing.assert_allclose(axes.lines[0].get_xydata()[1:], np.c_[[0.4, 0.8, 1], drawn])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_report_of_the_first_release_is_recognised(newline):
    start = (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="generator" content="random-feature-pipeline">\n'
    )
    start = start.replace("\n", newline).encode()
    assert is_report(start + b"<h1>old</h1>")
    assert not is_report(start.replace(b"random-feature-pipeline", b"another"))
