"""Describe the rows that a stored model has learned, from what the survey and the test found."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.fitting.testing import Scored
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator
from pipeline.terms.learner import FitContext


@dataclass(frozen=True)
class LearnedRows:
    """These are the training rows, and with `refit` the test rows too."""

    count: int
    sample: HostArray  # rows × the table's columns
    baseline: HostArray  # each target's weighted mean, or each class's share

    @classmethod
    def of(cls, fit: FitContext, tested: Scored | None) -> Self:
        split, survey = fit.raw.split, fit.survey
        if not (tested and split.refit):
            return cls(split.train_rows, survey.table_rows, fit.targets.baseline)
        # Both sides must be sampled at one rate, as the test rows may differ from the others.
        pilot = generator(split.seed, "profile").permutation(survey.table_rows)
        sides = (pilot, survey.inputs.rows), (tested.sample, tested.score.main.rows)
        rate = min(len(some) / rows for some, rows in sides)
        sample = [some[: round(rate * rows)] for some, rows in sides] if rate else [pilot]
        baseline = (survey.class_weight + tested.target_sums) / (survey.weight + tested.weight)
        return cls(split.rows, np.concatenate(sample), baseline)
