"""Hold a replay's set-up and progress, and turn a finished one into its group in the store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from pipeline.data import words
from pipeline.data.classes import Classes
from pipeline.data.column import Column
from pipeline.data.features import MOST_CATEGORIES, Features
from pipeline.data.problem import Problem
from pipeline.data.recoding import Recoding, recoded
from pipeline.model import groups
from pipeline.model.model import Model
from pipeline.numerics.arrays import HostArray
from pipeline.objectives import objective
from pipeline.replaying import timing
from pipeline.replaying.serving_score import ServingScore
from pipeline.scoring import two_classes
from pipeline.settings import Replay
from pipeline.store.model_groups import Groups
from pipeline.stream.clock import Clock
from pipeline.stream.codes import ClassCodes
from pipeline.stream.heads.bank import HeadBank
from pipeline.stream.input_statistics import WILD_COUNT
from pipeline.stream.ledger import RowLedger
from pipeline.stream.prequential import ScoreTally
from pipeline.stream.stream_learner import Due, LearnerState, RowAnswers, StreamLearner
from pipeline.stream.timed import learner_for
from pipeline.stream.user_learner import UserLearner, UserLearnerState
from pipeline.terms.dense.algebra.design import Design
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.input_scaling import InputScaling
from pipeline.terms.dense.term import Dense

_HARDLY_ANY_SKILL = 0.05  # Cohen's kappa
_MOST_WILD_NOTES = 5
# A learner leans on new labels if, without them, its error is this many times as large.
_LEANING, _TELLING_ROWS = 1.25, 300


@dataclass(frozen=True)
class ReplaySetup:
    """This is what is settled before a replay's first row: its settings, features and start."""

    step: Replay
    features: Features
    warm_up: int
    stated_range: Sequence[float] | None = None  # of every input, from the catalog
    first_row: int = 0  # of the table
    notes: Sequence[str] = ()
    # The rows before `first_row` whose labels have come since they were predicted.
    late: HostArray = field(default_factory=lambda: np.zeros(0, int))
    average: HostArray | None = None  # of each feature, for a category that has none
    first_gaps: Sequence[str] = ()  # the columns that had no gap in earlier runs
    # For each column whose declared levels the learner merged, the code that each stands for.
    merged: Recoding = field(default_factory=dict)

    def named(self, columns: Sequence[Column]) -> list[Column]:
        """Give a table's columns the spelling of their names that the learner first knew."""
        names = dict(zip(self.features.column.tolist(), self.features.sources, strict=True))
        return [replace(column, name=names.get(i, column.name)) for i, column in enumerate(columns)]

    def as_learned(self, block: HostArray) -> HostArray:
        """Give these rows with their declared levels merged, where the learner merged them."""
        return recoded(block, self.merged)

    def inputs(self, block: HostArray) -> HostArray:
        """Make the features of these rows, with the average category for an unknown one."""
        block = self.as_learned(block)
        features, x = self.features, np.asarray(self.features.of(block))
        if self.average is None:
            return x
        categories = features.parts == "category"
        for column in np.unique(features.column[categories]):
            own = np.flatnonzero(categories & (features.column == column))
            if len(own) < MOST_CATEGORIES:  # else the learner has met rows without any
                unknown = ~np.isnan(block[:, column]) & ~(x[:, own] == 1).any(axis=1)
                x[np.ix_(unknown, own)] = self.average[own]
        return x


@dataclass(frozen=True)
class ReplayRun:
    """This is a replay under way: its learner's state, which changes in place, and its scores."""

    setup: ReplaySetup
    learner: StreamLearner | UserLearner
    state: Any
    tally: ScoreTally
    answers: Sequence[RowAnswers] = ()  # in the last partition, if they are wanted
    seconds: float = 0.0
    diverged_at: int | None = None
    ledger: RowLedger = field(
        default_factory=lambda: RowLedger.after(0)
    )  # kept if it will be stored
    as_served: ServingScore = field(default_factory=ServingScore)
    clock: Clock | None = None  # if the rows have times

    @classmethod
    def start(
        cls, setup: ReplaySetup, classes: Classes, timed: bool, low: HostArray, high: HostArray
    ) -> "ReplayRun":
        """Start a replay of inputs that range from low to high, each (features,)."""
        step, count, clock = (
            setup.step,
            len(classes) if classes else None,
            Clock() if timed else None,
        )
        tally = ScoreTally.empty(step, count, setup.warm_up)
        if not step.is_ours:
            user_learner = UserLearner(step, list(setup.features.names), classes)
            return cls(setup, user_learner, UserLearnerState(), tally, clock=clock)
        learner = learner_for(step, count)
        return cls(setup, learner, learner.start(low, high), tally, clock=clock)

    def due(self, times: HostArray) -> Due:
        """Count the labels that arrive before each of the next rows, if the delay is a duration."""
        if (seconds := self.setup.step.duration) is None:
            return None
        assert self.clock
        return self.clock.due(times, seconds)

    def figures(self) -> dict[str, float]:
        """Compute the replay's single numbers: its metrics, then counts of what happened."""
        tally, state = self.tally, self.state
        figures = tally.metrics() | {
            "scored_rows": tally.scored,
            "warm_up_rows": tally.warm_up,
            "drifts": len(tally.drifts.found),
        }
        figures |= self.as_served.figures(tally.classify)
        if isinstance(state, LearnerState):
            figures["kept_neurons"] = len(state.layer.bias)
            if isinstance(state.heads, HeadBank):
                figures["led_by_recent_labels"] = state.heads.recent_share()
        return figures

    @staticmethod
    def figure_names(tally: ScoreTally) -> list[str]:
        """List the single numbers that a replay with such a tally may have."""
        counts = ("scored_rows", "warm_up_rows", "drifts", "kept_neurons", "led_by_recent_labels")
        return [*tally.metrics(), *counts]

    def notes(self) -> Iterator[str]:
        """Yield a sentence for each thing about this replay that the user should know."""
        yield from self.setup.notes
        figures = self.tally.metrics()
        if not self.tally.scored:
            yield "No row was scored: each lacked a label, or came before any label had arrived."
        # Bounded gradients cannot overflow, so a classifier's steps can be far too large unseen.
        if self.setup.step.learner == "poster" and (
            figures.get("kappa", 1) < _HARDLY_ANY_SKILL or figures.get("r2", 0) < -1
        ):
            yield (
                "The learner did hardly better than chance, so it may have diverged. "
                "Lower rate, or use learner=auto."
            )
        if self.tally.gains_nothing_from_inputs():
            name = "accuracy" if self.tally.classify else "rmse"
            yield (
                f"The inputs add nothing here: the {name} is {figures[name]:.4g}, and earlier "
                f"labels alone give {figures[f'labels_alone_{name}']:.4g}."
            )
        yield from self._leaning_note()

    def _leaning_note(self) -> Iterator[str]:
        figures = self.figures()
        if self.as_served.rows < _TELLING_ROWS:
            return
        name, best = ("accuracy", 1) if self.tally.classify else ("rmse", 0)
        usual, frozen = figures[name], figures[f"frozen_{name}"]
        if abs(frozen - best) > _LEANING * abs(usual - best) + 0.01 * best:
            leans = figures.get("led_by_recent_labels", 0) > 0
            yield (
                f"The {name} of {usual:.4g} needs labels to keep coming. From predict, which gets "
                f"none, expect about {frozen:.4g}."
                + " For that use, try recent_labels=false, or a delay."
                * leans
            )


@dataclass(frozen=True)
class ReplayResult:
    """This is a finished replay, with its answer for each row if those were kept."""

    problem: Problem
    run: ReplayRun
    answers: Sequence[RowAnswers]
    earlier: ScoreTally | None  # where the replay started from a stored one

    def dataset(self) -> xr.Dataset:
        """Build the replay's group in the store."""
        run, tally, setup = self.run, self.run.tally, self.run.setup
        rows_seen, curves = tally.curves()
        dataset = xr.Dataset(coords={"rows_seen": rows_seen, "output": self.problem.output_labels})
        dataset.update(run.figures())
        dataset.update({name: ("rows_seen", curve) for name, curve in curves.items()})
        dataset["drift_row"] = ("drift", tally.drifts.found[:, 0].astype(int))
        dataset["recovery_rows"] = ("drift", tally.drifts.found[:, 1])
        if run.clock and self.problem.time is not None:
            dataset = timing.dated(dataset, run.clock, self.columns[self.problem.time])
        if tally.classify:
            dataset["confusion"] = two_classes.confusion(
                tally.confusion, self.problem.output_labels
            )
        if self.earlier:
            dataset.update(tally.since(self.earlier))
        if self.answers:
            dataset.update(self._answers())
        if isinstance(run.state, LearnerState):
            dataset.update(self._learner(run.state))
        source = "catalog" if setup.stated_range else "warm-up"
        return dataset.assign_attrs(
            self.problem.named_positive,
            method="replay",
            learner=setup.step.learner_name,
            range_from=source if setup.step.needs_range else None,
            notes=[*run.notes(), *self._wild_values()],
        )

    def _wild_values(self) -> Iterator[str]:
        """Name the first wild value of each column, counting the table's rows from 1."""
        state, setup, rows = self.run.state, self.run.setup, self.problem.rows
        if not isinstance(state, LearnerState):
            return
        found = [
            (name, count, rows - (state.rows - 1 - row), value, "left out of the scale")
            for name, part, (count, row, value) in zip(
                setup.features.names,
                setup.features.parts,
                state.scaling.extent.columns[:, WILD_COUNT:],
                strict=True,
            )
            if part == "value"
        ]
        if not isinstance(state.codes, ClassCodes):
            count, since, value = state.codes.wild
            fate = "bounded for learning, but scored in full"
            if self.run.tally.warm_up > setup.warm_up:
                fate = f"not learned, and the first {self.run.tally.warm_up:,} rows are not scored"
            found.insert(0, (self.problem.target_names[0], count, rows - since, value, fate))
        found = [each for each in found if each[1] and each[2] > setup.first_row]
        for name, count, row, value, fate in found[:_MOST_WILD_NOTES]:
            more = f", as are {count - 1:,.0f} more" * bool(count > 1)
            yield (
                f"In row {row:,.0f}, {name!r} is {value:g}, which is far from its other values"
                f"{more}. It was {fate}. If it stands for a gap, add --read missing={value:g}."
            )

    def _answers(self) -> xr.Dataset:
        predictions = np.concatenate([answers.predictions for answers in self.answers])
        rows = self.run.tally.rows - len(predictions) + np.arange(len(predictions))
        dataset = xr.Dataset({"prediction": ("row", predictions)}, {"row": rows})
        if given := [a.probabilities for a in self.answers if a.probabilities is not None]:
            shares = np.concatenate(given)
            shares[np.isnan(predictions)] = np.nan
            dataset["probability"] = (("row", "output"), shares)
        return dataset

    def _learner(self, state: LearnerState) -> xr.Dataset:
        step, dataset = self.run.setup.step, xr.Dataset()
        if isinstance(state.heads, HeadBank):
            heads = {"head": words.labels(state.heads.names())}
            dataset["lead_share"] = xr.DataArray(state.heads.lead_shares(), heads)
        if step.needs_range:
            features = {"feature": self.run.setup.features.names}
            dataset["range_low"] = xr.DataArray(state.low, features)
            dataset["range_high"] = xr.DataArray(state.high, features)
        if step.max_neurons:
            rows, added, pruned = state.changes.T
            dataset["added_neurons"] = xr.DataArray(added, {"change_row": rows})
            dataset["pruned_neurons"] = xr.DataArray(pruned, {"change_row": rows})
        return dataset

    def model_groups(self) -> Groups | None:
        """Write our learner's network after the last row as a fit's model is written."""
        if not isinstance(state := self.run.state, LearnerState):
            return None
        step, features = self.run.setup.step, self.run.setup.features
        layer, scaling, codes = state.layer, state.scaling, state.codes
        coded = state.heads.best_weights()[:, : layer.width + 1].T.astype(float)
        if isinstance(codes, ClassCodes):
            weights = np.zeros(coded.shape)
            weights[-1] = -np.inf  # a class that never arrived is never predicted
            weights[:, codes.order[: state.seen]] = coded[:, : state.seen]
        else:
            weights = coded * codes.unit
            weights[-1] += codes.origin
        if layer.kind.with_running_mean:  # an incremental ReLU: max(d, t) = t + max(d - t, 0)
            threshold = scaling.total / state.rows @ layer.weights + layer.bias
            weights[-1] += threshold @ weights[: len(threshold)]
            layer = replace(layer, activation="relu", bias=layer.bias - threshold)
        statistics = (
            *scaling.bounds(step),
            scaling.offset,
            np.where(scaling.scale > 0, scaling.scale, 1),
        )
        network = Network(Design(layer, np.zeros(layer.width)), weights[:-1], weights[-1])
        term = Dense(InputScaling(features, np.stack(statistics)), network)
        kind = objective.named(state.heads.objective(step) if self.problem.classes else "squared")
        model = Model({"dense": term}, kind(self.problem.outputs))
        return groups.written(model, self.columns, self.problem.output_labels)

    @property
    def columns(self) -> list[Column]:
        return self.run.setup.named(self.problem.table.columns)
