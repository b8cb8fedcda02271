"""A scikit-learn transformer that gives the random features alone."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from pipeline.api import inputs, target_columns
from pipeline.api.collections import Partitions
from pipeline.api.dense_sums import dense_alone
from pipeline.api.estimator_task import EstimatorTask, all_training
from pipeline.api.pickles import RecordHolder
from pipeline.data.blocks import Blocks
from pipeline.data.parsing import frames
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.fitting.surveying import surveyed
from pipeline.hidden.draw import piloted_layer
from pipeline.model.predictor import Predictor
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit
from pipeline.store.models import ModelRecord
from pipeline.system.in_process import InProcess
from pipeline.terms.dense.algebra.design import Design
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.term import Dense
from pipeline.terms.targets import ScaledTargets

# The values that a fit settles by its targets.
_CHOSEN = {"weights": "auto", "activation": "auto", "scaling": "auto", "plasticity": "cv"}


class RandomFeatures(
    RecordHolder,
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    inputs.TableEstimator,
):
    """Map rows to the outputs of a dense random layer. Its parameters are those of `Fit`.

    Text, dates and gaps become standardised features first, as they do in a fit. With `linear`,
    those features follow the neurons.
    """

    __module__ = "pipeline"  # where pickles look for it

    def __init__(
        self,
        neurons: int = 1000,
        *,
        activation: str = "sigmoid",
        weights: str = "gaussian",
        scaling: str = "standard",
        gamma: float | None = None,
        linear: bool = False,
        plasticity: str | float | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Measure the inputs and draw the layer. `y` is not used."""
        step, X = self._step(), inputs.partitioned(X)
        lazy = isinstance(X, Partitions)
        first = inputs.checked(self, X.parts[0].compute() if lazy else X, reset=True)
        names = frames.header(first).names
        task = EstimatorTask.of(step, self._data(), names, target_columns.forms(names, (), 1, None))
        # The blocks need a target that varies, and the rows' numbers will do.
        table = task.read(first, np.arange(len(first)), () if lazy else None)
        if lazy:
            numbers = np.arange(sum(X.lengths))
            with task.ingested(X, numbers, None, np.asarray, table.columns) as (whole, _):
                self._record = _drawn(task, whole)
        else:
            self._record = _drawn(task, table)
        self._predictor = Predictor.of(self._record)
        sizes = self._record.model["dense"].sizes
        self._n_features_out = sizes["neuron"] + sizes["feature"] * self.linear
        return self

    def transform(self, X: Any) -> Any:
        """Give rows × neurons, in float64."""
        check_is_fitted(self)
        return inputs.applied(self, self._predictor, _hidden, X)[:, : self._n_features_out]

    def _step(self) -> Fit:
        settings = self.get_params()
        if chosen := [name for name, value in _CHOSEN.items() if settings[name] == value]:
            raise InputError(
                f"{chosen[0]}={settings[chosen[0]]} is chosen by a target, and RandomFeatures has "
                "none. Give it another value."
            )
        return replace(super()._step(), precision="float64").settled()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_record")


def _drawn(task: EstimatorTask, table: Table) -> ModelRecord:
    """Describe the layer as a model whose output weights are 0."""
    if table.rows < 2:
        raise InputError("X has 1 sample. Give it at least two.")
    step, problem = task.step, task.problem(table.judged())
    raw = Blocks(problem, problem.features(project=True), all_training(table, step.seed))
    survey, _ = surveyed(InProcess(), raw, withheld=False, judges=False)
    blocks, pilot = ScaledBlocks.of(ScaledTargets.surveyed(raw, survey, step), survey, step)
    if step.scaling == "robust":
        blocks = replace(blocks, warp=blocks.robust(pilot))
    layer = piloted_layer(step, blocks.rows(pilot).x)
    network = Network(Design(layer, np.zeros(layer.width)), np.zeros((layer.width, 1)), np.zeros(1))
    forms = [column.form for column in problem.table.columns[:-1]]
    return ModelRecord(dense_alone(blocks, network), forms)


def _hidden(predictor: Predictor, block: HostArray) -> HostArray:
    dense = predictor.model.terms["dense"]
    assert isinstance(dense, Dense)
    tiles = dense.network.design.hidden_tiles(dense.scaling(block))
    return np.concatenate([tile.copy() for tile in tiles])
