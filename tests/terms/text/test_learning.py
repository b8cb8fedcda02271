import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from pipeline import Data, Fit, InputError, Reading
from pipeline.data.blocks import Blocks
from pipeline.data.parsing import frames
from pipeline.data.problem import Problem
from pipeline.data.splitting.held_back import HeldBack
from pipeline.data.text import hashing
from pipeline.data.text.hashing import HashedTexts
from pipeline.data.text.lexicon import Lexicon
from pipeline.fitting.fit import fits
from pipeline.fitting.trainer import train
from pipeline.system.in_process import InProcess
from pipeline.terms.text import learner
from pipeline.terms.text.descent import Patience
from pipeline.terms.text.lessons import HeldLesson, StreamedLesson
from tests.reviews import CHINESE, LATIN, THAI, reviews

TESTED = 300


def blocks(frame, step, **data):
    table = frames.table(frame, Reading()).judged()
    return Blocks.of(step, Problem.posed(table, Data(target="rating", **data)), None)


def fit(frame, data=None, **settings):
    """Train on all but the last rows, and predict those."""
    step = Fit(**{"effort": "quick", "test_rows": TESTED} | settings)
    trained = next(train(InProcess(), [step], raw := blocks(frame, step, **data or {})))
    return trained, trained.model.predictions(
        raw.problem.table.read(range(raw.problem.rows))[-TESTED:]
    )


def missed(predictions, truth):
    return np.std(predictions[:, 0] - truth[-TESTED:]) / np.std(truth)


@pytest.mark.parametrize("letters", [LATIN, THAI, CHINESE], ids=["latin", "thai", "chinese"])
def test_words_of_any_script_add_to_what_the_other_terms_learn(letters):
    frame, truth = reviews(2500, letters=letters)
    # The product of two columns has 0.55 of the deviation, and the words have 0.78.
    assert missed(fit(frame, effort="normal")[1], truth) < 0.42


def test_a_table_of_nothing_but_text_is_fitted_and_explained():
    frame, _ = reviews(700)
    frame = pd.DataFrame(
        {"review": frame.review, "rating": frame.rating - frame.eval("price + 3 * price * size")}
    )
    result = next(fits(InProcess(), [Fit()], blocks(frame, Fit())))
    assert list(result.model.terms) == ["text"]
    assert result.figures()["r2"] > 0.9
    assert result.dataset()["importance"].sel(column="review") > frame.rating.var()
    assert 0.8 < result.model.intervals.coverage < 0.98


def test_text_that_tells_nothing_is_left_out():
    frame, _ = reviews()
    trained, _ = fit(frame.assign(review=frame.review[::-1].to_numpy()))
    assert 0 not in trained.model.positions


def test_a_gap_is_scored_as_the_average_text():
    frame, _ = reviews(700)
    term = fit(frame)[0].model.terms["text"]
    np.testing.assert_allclose(
        term.columns[0].scores(np.full((1, 4), np.nan)), term.means[:1], 1e-5
    )


def test_texts_that_share_nothing_are_refused():
    texts = [f"{chr(0x4E00 + 3 * n)}{chr(0x4E01 + 3 * n)}{chr(0x4E02 + 3 * n)}" for n in range(40)]
    with pytest.raises(InputError, match="No word"):
        fit(pd.DataFrame({"review": texts, "rating": np.arange(40) / 7}), test_rows=5)


@pytest.mark.parametrize(
    "settings",
    [{"loss": loss} for loss in ("absolute", "huber", "poisson", "gamma", "tweedie")]
    + [{"loss": "quantile", "quantile": (0.4, 0.6)}, {"monotone": {"price": 1}}]
    + [{"solver": "exact", "neurons": 20}, {"time_budget": 1}],
    ids=str,
)
def test_words_are_learned_under_every_objective(settings):
    frame, truth = reviews(1000)
    truth -= 3 * frame.price * frame["size"]
    frame["rating"] = np.exp((frame.rating - 3 * frame.price * frame["size"]) / 4)
    trained, predictions = fit(frame, **settings)
    assert np.corrcoef(predictions[:, 0], np.exp(truth / 4)[-TESTED:])[0, 1] > 0.85
    assert not (settings.get("monotone") and 1 in trained.model.terms["text"].positions)


@pytest.mark.parametrize("classes", [2, 3])
def test_words_tell_classes_apart(classes):
    frame, _ = reviews()
    words = frame.rating - frame.eval("price + 3 * price * size")
    frame["rating"] = pd.qcut(words, classes, labels=False)
    _, chances = fit(frame, {"task": "classification"})
    assert np.mean(chances.argmax(axis=1) == frame.rating[-TESTED:]) > 0.75


def test_a_new_title_is_predicted_from_its_parts():
    ranks = {"junior": -2, "senior": 1, "chief": 3, "acting": 0, "deputy": 2, "trainee": -3}
    jobs = dict(
        zip(
            ["clerk", "nurse", "pilot", "cook", "judge", "smith", "guard", "baker"],
            range(8),
            strict=True,
        )
    )
    pay = {f"{rank} {job}": a + b for rank, a in ranks.items() for job, b in jobs.items()}
    new, rng = ["chief judge", "trainee nurse", "senior cook"], np.random.default_rng(0)
    titles = [*rng.choice(sorted(set(pay) - set(new)), 2500), *new * (TESTED // 3)]
    truth = np.array([pay[title] for title in titles])
    titles[-TESTED:] = [f"{title.title()}s" for title in titles[-TESTED:]]
    frame = pd.DataFrame({"title": titles, "x": rng.random(len(truth))})
    _, predictions = fit(frame.assign(rating=truth + rng.normal(0, 0.3, len(truth))))
    assert missed(predictions, truth) < 0.3


def test_no_bucket_of_a_rare_word_is_kept():
    frame, _ = reviews()
    frame.loc[:1, "review"] += " zyxwvut"
    frame.loc[2:4, "review"] += " qrqrqrq"
    kept = fit(frame)[0].model.terms["text"].columns[0].vocabulary.buckets
    for word, is_kept in ("zyxwvut", False), ("qrqrqrq", True):
        assert (
            np.isin(HashedTexts.of(Lexicon.of({0: word}), np.zeros(1)).buckets, kept) == is_kept
        ).all()


@pytest.mark.slow
def test_the_solution_is_that_of_ridge_regression_from_memory_and_by_passes(monkeypatch):
    frame, _ = reviews(600)
    trained, _ = fit(frame.assign(w=np.resize([1.0, 2, 0], 600)), {"weight": "w"})
    targets, start = trained.fit.targets, trained.learners["text"].solutions[0]
    start = type(start)(start.design, 0 * start.weights, 0.5, 1.0)
    streamed = StreamedLesson(InProcess(), targets, HeldBack(0))
    held = HeldLesson.of(targets, streamed.sample(600))
    x = held.matrix(start.design) @ np.eye(len(start.weights), dtype=np.float32)
    y, weight, starts = held.block.y, held.block.weight, held.block.scores
    expected = (
        Ridge(0.5, fit_intercept=False).fit(x.astype(float), (y - starts)[:, 0], weight).coef_
    )
    monkeypatch.setattr(hashing, "_BATCH_BYTES", 5000)
    for lesson in held, streamed:
        found = start.solved(lesson, Patience(200, 1e-8, np.inf)).weights[:, 0]
        words = slice(start.design.sizes[0])  # the curves can trade a constant among them
        np.testing.assert_allclose(found[words], expected[words], atol=2e-3)
        np.testing.assert_allclose(x @ found, x @ expected, atol=2e-3)


@pytest.mark.slow
def test_a_table_too_large_for_one_task_is_learned_as_well(monkeypatch):
    frame, truth = reviews(2000)
    whole = missed(fit(frame, effort="normal")[1], truth)
    monkeypatch.setattr(learner, "_HELD_ROWS", 1000)
    assert missed(fit(frame, effort="normal")[1], truth) < 1.1 * whole
