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
from pipeline.model.model import Model
from pipeline.model.links import Link
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.settings import Replay
from pipeline.store import leaves
from pipeline.stream.clock import Clock
from pipeline.stream.learner import Diverged, Learner, State
from pipeline.stream.timed import TimedLearner, learner_for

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
    clock: Clock
    time: int | None  # the position of that column, if the delay is a duration

    @classmethod
    def stored(cls, step: xr.Dataset, forms: Sequence[Form]) -> "ServedLearner":
        """Read it from a model that has its learner's leaves, for a table with these columns."""
        classes = step.sizes["output"] if step.attrs.get("link") else None
        learner = learner_for(Replay(**step.attrs["replay"]), classes)
        stored = leaves.unpacked(step)
        state = learner_state.restored(learner.step, stored, step.attrs["heads"], classes, classes)
        if not state.seen:
            raise InputError(
                "No label had arrived when this replay ended, so it cannot predict. "
                "Replay more labelled rows, or lower delay."
            )
        features = Features.bound(datasets.stored_features(step), forms)
        known = unseen.known_categories(features, step["input_mean"].values)
        names = [form.name for form in forms]
        time = names.index(step["time_column"].item()) if "time_column" in step else None
        return cls(features, known, learner, state, learner_state.clock(stored), time)

    def model(self) -> Model:
        return Model((self,), Link("softmax") if self.learner.classes else None, ())

    @property
    def positions(self) -> Sequence[int]:
        return [*self.features.column.tolist(), *([] if self.time is None else [self.time])]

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
        learner, x = self.learner, np.asarray(self.features.of(block))
        try:
            if isinstance(learner, TimedLearner):
                due = self.clock.due_if_next(block[:, self.time], learner.step.duration or 0)
                answers = learner.ask(self.state, x, due)
            else:
                answers = learner.ask(self.state, x)
        except Diverged:
            raise InputError(
                "A row lies so far from those that were learned that its prediction runs away. "
                "Remove it, or replay with scaling=running, which bounds the inputs."
            ) from None
        if answers.probabilities is None:
            return answers.predictions[:, None]
        chosen = answers.predictions[:, None] == np.arange(answers.probabilities.shape[1])
        return np.where(chosen, _CHOSEN * answers.probabilities, answers.probabilities)
