"""Score a model's answers for some rows, as a fit's test and `evaluate` both do."""

from pipeline.numerics.arrays import Array, namespace
from pipeline.objectives.log_link import Deviance, LogLinked, bounded
from pipeline.objectives.objective import Objective
from pipeline.objectives.quantile import Quantile
from pipeline.scoring import bands
from pipeline.scoring.rates import RateScore
from pipeline.scoring.scores import ClassScore, Score, ValueScore, mean_ratio
from pipeline.scoring.two_classes import Margins


def judged(
    objective: Objective,
    scores: Array,
    offsets: Array,
    y: Array,
    weights: Array | None,
    margins: Margins | None,
    every: int = 1,
    plotted: bool = False,
) -> Score:
    """Compare scores (rows × width) with y (rows × outputs), in which a class is 0s with one 1.

    `offsets` (rows × 1) is the part of the scores that the rows' exposures and offsets gave.
    Regression has no `margins`, and keeps one row in `every` to plot. Every figure is weighted, and
    a row of weight 0 is not even counted. Only `plotted` rows are tallied for calibration and lift.
    """
    if weights is not None:
        scores, offsets, y, weights = (each[weights > 0] for each in (scores, offsets, y, weights))
    main: ClassScore | ValueScore
    if margins is None:
        main = ValueScore.of(objective.linked(scores), y, every, weights)
    else:
        votes, favour = (
            margins.objective.votes(scores),
            margins.of(scores) if y.shape[1] == 2 else None,
        )
        main = ClassScore.of(votes, y.argmax(axis=1), favour, margins.positive, weights)
    ratios = {
        name: mean_ratio(each, weights) for name, each in objective.metrics(y, scores).items()
    }
    if margins and isinstance(main, ClassScore):
        ratios |= margins.decided(main)
    rates = (
        RateScore.of(objective, scores, offsets, y, weights)
        if isinstance(objective, Deviance)
        else None
    )
    tallies = []
    if plotted and not isinstance(objective, Quantile):  # a quantile need not match any mean
        is_rate = isinstance(objective, LogLinked)
        sizes = namespace(y).exp(bounded(offsets[:, 0])) if is_rate else None
        tallies = bands.tallies(objective.linked(scores), y, sizes, weights, margins is not None)
    return Score(main, ratios, weights is not None, rates, tallies)
