"""Score a model's answers for some rows, as a fit's test and `evaluate` both do."""

from pipeline.numerics.arrays import Array
from pipeline.objectives.objective import Objective
from pipeline.scoring.scores import ClassScore, Score, ValueScore, mean_ratio
from pipeline.scoring.two_classes import Margins


def judged(
    objective: Objective,
    scores: Array,
    y: Array,
    weights: Array | None,
    margins: Margins | None,
    every: int = 1,
) -> Score:
    """Compare scores (rows × width) with y (rows × outputs), in which a class is 0s with one 1.

    Regression has no `margins`, and keeps one row in `every` to plot. Every figure is weighted, and
    a row of weight 0 is not even counted.
    """
    if weights is not None:
        scores, y, weights = (each[weights > 0] for each in (scores, y, weights))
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
    return Score(main, ratios, weights is not None)
