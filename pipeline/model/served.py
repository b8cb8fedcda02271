"""Serve a replay's whole learner, with its blends and recent labels, as it stood at its end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import xarray as xr

from pipeline.data import unseen
from pipeline.data.column import Column, Form
from pipeline.data.features import Features
from pipeline.data.unseen import KnownCategories
from pipeline.errors import InputError
from pipeline.model import learner_state
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.settings import Replay
from pipeline.store import leaves
from pipeline.stream.clock import Clock
from pipeline.stream.stream_learner import Diverged, LearnerState, StreamLearner
from pipeline.stream.timed import learner_for
from pipeline.terms import feature_lists
from pipeline.terms.term import Term

# Among equal probabilities, this lowers those of the classes that the learner did not choose.
_PASSED_OVER = 1 - 1e-12


@dataclass(frozen=True)
class ServedLearner(Term):
    """This term answers each row as if it were the stream's next, and learns nothing.

    Its scores are the values, or the logarithms of the classes' probabilities.
    """

    features: Features
    categories: Sequence[KnownCategories]
    learner: StreamLearner
    state: LearnerState
    clock: Clock
    time: int | None  # the position of that column, if the delay is a duration
    group: xr.Dataset = field(default_factory=xr.Dataset)  # if it was read from one

    @classmethod
    def stored(cls, group: xr.Dataset, forms: Sequence[Form]) -> Self:
        classes = group.attrs["classes"]
        learner = learner_for(Replay(**group.attrs["replay"]), classes)
        stored = leaves.unpacked(group)
        state = learner_state.restored(learner.step, stored, group.attrs["heads"], classes, classes)
        if not state.seen:
            raise InputError(
                "No label had arrived when this replay ended, so it cannot predict. "
                "Replay more labelled rows, or lower delay."
            )
        features = Features.bound(feature_lists.stored(group), forms)
        known = unseen.known_categories(features, group["input_mean"].values)
        names = [form.name for form in forms]
        time = names.index(group.attrs["time"]) if group.attrs["time"] else None
        return cls(features, known, learner, state, learner_state.clock(stored), time, group)

    def variables(self, forms: Sequence[Form]) -> xr.Dataset:
        return self.group

    def onnx(self, g: object, block: str) -> str:
        raise InputError(
            "A replay's learner cannot be exported: it answers with its running scales, and "
            "perhaps with blends of heads and recent labels. Add --last-layer to export its best "
            "last layer alone, whose answers may differ from those of predict."
        )

    @property
    def positions(self) -> Sequence[int]:
        return [*self.features.column.tolist(), *([] if self.time is None else [self.time])]

    @property
    def levels(self) -> Mapping[int, Mapping[str, float]]:
        return self.features.category_levels

    @property
    def texts(self) -> Sequence[int]:
        return self.features.texts

    def reading(self, columns: Sequence[Column]) -> Self:
        return replace(self, features=self.features.reading(columns))

    def scores(self, block: Array) -> Array:
        answers = self.answers(to_host(block))
        with np.errstate(divide="ignore"):  # a class that never arrived
            return namespace(block).asarray(np.log(answers) if self.learner.classes else answers)

    def answers(self, block: HostArray) -> HostArray:
        """Give the values or probabilities (rows, outputs) for rows of the table."""
        return np.asarray(unseen.averaged(self._asked, block, self.categories))

    def _asked(self, block: HostArray) -> HostArray:
        seconds = self.learner.step.duration
        due = None if seconds is None else self.clock.due_if_next(block[:, self.time], seconds)
        try:
            answers = self.learner.ask(self.state, np.asarray(self.features.of(block)), due)
        except Diverged:
            raise InputError(
                "A row lies so far from those that were learned that its prediction runs away. "
                "Remove it, or replay with scaling=running, which bounds the inputs."
            ) from None
        if answers.probabilities is None:
            return answers.predictions[:, None]
        chosen = answers.predictions[:, None] == np.arange(answers.probabilities.shape[1])
        return np.where(chosen, 1, _PASSED_OVER) * answers.probabilities
