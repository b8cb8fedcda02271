"""Serve a replay's whole learner, with its blends and recent labels, as it stood at its end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from pipeline.data import unseen
from pipeline.data.column import Form
from pipeline.data.features import Features
from pipeline.data.unseen import KnownCategories
from pipeline.errors import InputError
from pipeline.model import datasets, learner_state
from pipeline.model.additive import Model
from pipeline.model.links import Link
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.settings import Replay
from pipeline.store import leaves
from pipeline.stream.learner import Diverged, Learner, State

# Among equal probabilities, this marks the class that the learner chose.
_CHOSEN = 1 + 1e-12


@dataclass(frozen=True)
class ServedLearner:
    """This term answers each row as if it were the stream's next, and learns nothing.

    Its outputs are the values, or the logarithms of the classes' probabilities.
    """

    features: Features
    categories: Sequence[KnownCategories]
    learner: Learner
    state: State

    @classmethod
    def stored(cls, step: xr.Dataset, forms: Sequence[Form]) -> "ServedLearner":
        """Read it from a model that has its learner's leaves, for a table with these columns."""
        classes = step.sizes["output"] if step.attrs.get("link") else None
        learner = Learner(Replay(**step.attrs["replay"]), classes)
        stored = leaves.unpacked(step), step.attrs["heads"], classes, classes
        state = learner_state.restored(learner.step, *stored)
        if not state.seen:
            raise InputError(
                "No label had arrived when this replay ended, so it cannot predict. "
                "Replay more labelled rows, or lower delay."
            )
        features = Features.bound(datasets.stored_features(step), forms)
        known = unseen.known_categories(features, step["input_mean"].values)
        return cls(features, known, learner, state)

    def model(self) -> Model:
        return Model((self,), Link("softmax") if self.learner.classes else None, ())

    @property
    def positions(self) -> Sequence[int]:
        return list(self.features.column.tolist())

    @property
    def codes(self) -> Mapping[int, HostArray]:
        return self.features.category_codes

    def on(self, xp: Any) -> "ServedLearner":
        """Stay on the host, where the heads' compiled loops run."""
        return self

    def outputs(self, block: Array) -> Array:
        answers = self.answers(to_host(block))
        with np.errstate(divide="ignore"):  # a class that never arrived
            return namespace(block).asarray(np.log(answers) if self.learner.classes else answers)

    def answers(self, block: HostArray) -> HostArray:
        """Give the values or probabilities (rows, outputs) for rows of the table."""
        return np.asarray(unseen.averaged(self._asked, block, self.categories))

    def _asked(self, block: HostArray) -> HostArray:
        try:
            answers = self.learner.ask(self.state, np.asarray(self.features.of(block)))
        except Diverged:
            raise InputError(
                "A row lies so far from those that were learned that its prediction runs away. "
                "Remove it, or replay with scaling=running, which bounds the inputs."
            ) from None
        if answers.probabilities is None:
            return answers.predictions[:, None]
        answers.probabilities[np.arange(len(block)), answers.predictions.astype(int)] *= _CHOSEN
        return answers.probabilities
