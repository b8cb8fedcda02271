"""Name and compute each column's contribution to each row's scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pipeline.errors import InputError
from pipeline.model.predictor import Predictor
from pipeline.numerics.arrays import HostArray
from pipeline.store.model_groups import LEARNER


@dataclass(frozen=True)
class Explainer:
    """An explainer gives, for each score in turn, the base and then each column's contribution."""

    predictor: Predictor

    def __post_init__(self) -> None:
        if LEARNER in self.predictor.model.terms:
            raise InputError(
                "A replay's learner cannot be explained: its answers depend on recent labels as "
                "well as on a row's columns. Run a fit on the same rows, and explain that."
            )

    @cached_property
    def positions(self) -> list[int]:
        """The columns of the training table, and any lags, but for the targets."""
        expected, plain = self.predictor.expected, self.predictor.model.without_history
        return [
            position
            for position, form in enumerate(expected.forms)
            if form.name not in ("", *expected.targets)
            and not (plain and position == plain.position)
        ]

    @property
    def _outputs(self) -> list[str]:
        several = self.predictor.model.objective.width > 1
        return [f"_{name}" for name in self.predictor.output_names] if several else [""]

    @cached_property
    def names(self) -> list[str]:
        predictor, names = self.predictor, dict[str, None]()
        for output in self._outputs:
            for column in "base", *(predictor.expected.forms[p].name for p in self.positions):
                name = f"contribution_{column}{output}"
                while name in names:  # as for a column that is itself called base
                    name += "_"
                names[name] = None
        return list(names)

    @cached_property
    def word_names(self) -> list[str]:
        """For each column whose words it reads, and each score, the name of their listing."""
        forms, model = self.predictor.expected.forms, self.predictor.model
        return [f"words_{forms[p].name}{output}" for p in model.texts for output in self._outputs]

    def words(self, block: HostArray) -> HostArray:
        """Map a block to rows × `word_names`: the words that move a score most, and how far."""
        if not (len(block) and self.word_names):
            return np.empty((len(block), len(self.word_names)), object)
        return self.predictor.model.telling_words(block).reshape(len(block), -1)

    def values(self, block: HostArray) -> HostArray:
        """Map a block to rows × `names`."""
        if not len(block):
            return np.zeros((0, len(self.names)))
        found = self.predictor.model.contributions(block)[:, [-1, *self.positions]]
        return found.swapaxes(1, 2).reshape(len(block), -1)

    def cells(self, block: HostArray) -> HostArray:
        """Give the `values`, and then any `words`, in one array."""
        values = self.values(block)
        return np.hstack([values, self.words(block)]) if self.word_names else values

    @property
    def types(self) -> dict[str, type]:
        """The type of each column of `cells`, by its name."""
        return dict.fromkeys(self.names, float) | dict.fromkeys(self.word_names, str)

    def frame(self, cells: HostArray, given: Any) -> pd.DataFrame:
        """Label the cells of the `given` rows, with their index if they have one."""
        index = given.index if isinstance(given, pd.DataFrame) else None
        frame = pd.DataFrame(cells, index, list(self.types))
        return frame.astype(self.types) if self.word_names else frame
