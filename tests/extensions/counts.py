"""The Poisson loss, for counts. Its link is the exponential."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pipeline.objectives.objective import Objective, Slopes


@dataclass(frozen=True)
class Counts(Objective):
    loss_name = "Poisson loss"
    metric_titles: ClassVar = {"count_loss": "Mean loss of the counts"}

    def refuses(self, y):
        return y < 0

    def start(self, mean):
        return np.log(mean)

    def loss(self, y, scores):
        return (np.exp(scores) - y * scores).sum(axis=1)

    def slopes(self, y, scores, weight):
        return Slopes((y - np.exp(scores)) * weight[:, None], np.exp(scores) * weight[:, None])

    def linked(self, scores):
        return np.exp(scores)

    def onnx(self, g, scores):
        return g("Exp", scores)

    def metrics(self, y, scores):
        return {"count_loss": self.loss(y, scores)}


OBJECTIVE = Counts
