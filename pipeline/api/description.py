"""Keep what a store says of an estimator's fit, to write one when its rows are gone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr

from pipeline.api.estimator_task import EstimatorTask
from pipeline.data.judging import remarks
from pipeline.data.problem import Problem
from pipeline.settings import Workflow, described
from pipeline.store import coarse_profiles, model_groups, roots, zarr_tree
from pipeline.store.model_groups import Groups
from pipeline.store.schema import Plain

_STEP = "fit"


@dataclass(frozen=True)
class FitDescription:
    """This is the whole of a fit's store but its model."""

    root: Mapping[str, Any]
    step: xr.Dataset
    later_rows: int = 0  # given to partial_fit since

    @classmethod
    def of(
        cls,
        task: EstimatorTask,
        problem: Problem,
        step: xr.Dataset,
        machines: Sequence[Mapping[str, Any]],
    ) -> "FitDescription":
        notes, seeds = list(remarks.doubts(problem)) if problem.table.rows else [], [task.step.seed]
        root = {
            "data": roots.data(problem, "an estimator's rows"),
            "settings": described(Workflow(task.data_of(problem.table), {_STEP: task.step})),
            "depends_on": {},
        }
        return cls(root | roots.finished(problem, notes, {_STEP: seeds}, machines), step)

    def as_plain(self) -> Plain:
        return vars(self) | {"step": self.step.to_dict("array")}

    @classmethod
    def restored(cls, plain: Plain) -> "FitDescription":
        return cls(plain["root"], xr.Dataset.from_dict(plain["step"]), plain["later_rows"])

    def store(self, model: Groups) -> zarr_tree.Files:
        """Give the files of the store that has this model."""
        step, data = self.step.copy(), self.root["data"]
        if "profile_rows" not in step and "dense" in model:  # as an earlier release kept none
            forms = model_groups.forms(self.root["columns"])
            step.update(coarse_profiles.of_scaling(model["dense"], forms, data["rows"], True))
        if self.later_rows:
            note = (
                f"partial_fit was then given {self.later_rows:,} more rows. The model has moved, "
                "but every figure and chart here is from before that."
            )
            step["learned_rows"] = step["learned_rows"] + self.later_rows
            step.attrs["notes"] = [note, *step.attrs["notes"]]
        root = {**self.root, "data": data | {"rows": data["rows"] + self.later_rows}}
        groups = model_groups.with_model(_STEP, step, model)
        return zarr_tree.completed(root, zarr_tree.encoded(groups))
