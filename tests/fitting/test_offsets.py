"""Every learner, and the blend, work on top of a fixed term, which the model adds whole."""

from dataclasses import dataclass

import numpy as np
import pytest

from pipeline.fitting.trainer import train
from pipeline.settings import Fit
from pipeline.system.in_process import InProcess
from pipeline.terms.targets import ScaledTargets
from tests.terms.in_process import blocks


@dataclass(frozen=True)
class Wave:
    """No learner could find this in so few rows."""

    levels, knows_new_categories = (), False

    def scores(self, block):
        return 3 * np.sin(900 * block[:, :1]) + 2

    def averaged(self):
        return ()


@pytest.mark.parametrize("classes", [None, 2])
@pytest.mark.parametrize(
    "settings", [{"effort": "quick"}, {"neurons": 20, "weights": "gaussian", "grids": 30}]
)
def test_a_fit_learns_only_what_its_offset_leaves(monkeypatch, settings, classes):
    def with_wave(raw, survey, step, plain=ScaledTargets.surveyed):
        return plain(raw, survey, step).on_top_of({"wave": Wave()}, survey.table_rows)

    monkeypatch.setattr(ScaledTargets, "surveyed", with_wave)
    rng, step = np.random.default_rng(0), Fit(test_fraction=0, **settings)
    x = rng.uniform(-1, 1, (4000, 2))
    truth = Wave().scores(x)[:, 0] + 2 * x[:, 1] - 1
    y = (truth + rng.logistic(size=4000) > 0) * 1 if classes else truth + rng.normal(0, 0.2, 4000)
    trained = next(train(InProcess(), [step], raw := blocks(step, x, y, classes)))
    assert np.mean(abs(trained.model.scores(x)[:, 0] - truth)) < (0.4 if classes else 0.1)
    if not classes:
        held = trained.fit.held_back.rows.result()
        assert np.std(trained.held_back_predictions().result() - raw.targets(held)) < 0.25
