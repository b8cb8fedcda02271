"""What a result store and a pickled estimator hold, and the format version that added each entry.

Readers take their names from these tables, never from the fields of a class. To store something
new, add a line with `Added`. To rename an entry or change what it means, raise `VERSION` and add a
step to `migrations`. The tests fail if the code writes anything that is not listed here.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

FORMAT = "random-feature-pipeline"
VERSION = 3


@dataclass(frozen=True)
class Added:
    """This marks an entry that older stores may lack. In the tables, None marks any other."""

    version: int
    lacking: Any = None  # what a store means by lacking it


Entries = dict[str, Added | None]
Plain = dict[str, Any]  # of built-in types and arrays alone, as a pickle holds them


def _original(names: str, prefix: str = "") -> Entries:
    return dict.fromkeys(prefix + name for name in names.split())


# The root's attributes. `checksum` covers them in this order, and a user may add others.
ROOT: Entries = {
    **_original("format format_version complete created data columns notes"),
    **_original("settings seeds depends_on versions hardware"),
}
DATA: Entries = {
    **_original("name rows inputs target task classes synthetic fingerprint credit"),
    "version": Added(3, None),
}

# How a column is written in the data, which is how new rows are read.
FORM: Entries = {
    **_original("name kind pattern unit stated"),
    "declared": Added(2, None),
    "role": Added(2, ""),
    "dtype": Added(2, ""),
    "clock": Added(3, ""),
    "apart": Added(3, ()),
    "worded": Added(3, False),
}
COLUMN: Entries = FORM | _original("use missing")

_STEP = _original("inputs neurons activation weights gamma linear precision seed")
SETTINGS: dict[str, Entries] = {
    "Workflow": _original("data steps"),
    "Data": {
        **_original("source target task rows weight groups test_data reading"),
        "positive": Added(2, None),
        "time": Added(2, None),
        "series": Added(3, None),
        "exposure": Added(3, None),
        "offset": Added(3, None),
    },
    "Reading": {
        **_original("format encoding skip_lines header delimiter quote decimal date_format"),
        **_original("missing numbers categories cased dates ignore"),
        "sheet": Added(2, None),
        "tree": Added(2, None),
        "text": Added(3, ()),
    },
    "Fit": {
        **_STEP,
        **_original("scaling plasticity solver time_budget convergence sketch rank tolerance"),
        **_original("oversampling power_iterations penalty loo_rows class_weights probabilities"),
        **_original("noise_inputs test_fraction test_rows tf32"),
        "grids": Added(2, None),
        "refine": Added(2, 0),
        "test_after": Added(2, None),
        "folds": Added(2, None),
        "loss": Added(3, "auto"),
        "keep_wild": Added(3, False),
        "threshold": Added(3, None),
        "effort": Added(3, "normal"),
        "refit": Added(3, None),
        "monotone": Added(3, None),
        "lags": Added(3, None),
        "horizon": Added(3, "auto"),
        "quantile": Added(3, 0.5),
        "tweedie_power": Added(3, 1.5),
        "start_from": Added(3, None),
    },
    # A stored learner goes on as it began, so a new setting's default must be its `lacking`.
    "Replay": {
        **_STEP,
        **_original("max_neurons scaling inset warm_up learner recent_labels loss update rate"),
        **_original("momentum delay window fading start_from partition_rows predictions"),
        "overlap": Added(2, None),
    },
    "Sweep": _original("step grid repetitions timed plots quoted"),
}

# What describes a model's training rows, for comparing new ones with. No prediction needs it.
TRAINING_ROWS: Entries = {
    **{f"profile_{part}": Added(2) for part in ("column", "level", "value", "rows", "moments")},
    "target_mean": Added(2),
    "target_scale": Added(2),
}

# The attributes of a replay's group `state`. Version 1 has `table_mark` where it has no ledger.
STATE: Entries = _original("leaves stated_range table_rows digest")
# The arrays and numbers of that group, by the part of a replay that has them. A name is a path of
# attributes in the code. A learner that lacks an added one gets that of a fresh learner. Heads lie
# in the order of the step's coordinate `head`.
LEAVES: dict[str, Entries] = {
    "learner": {
        **_original("rows low high seen past past_labels changes", "learner."),
        **_original("offset scale total extent.columns extent.early", "learner.scaling."),
        **_original("weights bias gamma linear", "learner.layer."),
        "learner.heads.weights": None,
    },
    "class codes": _original("order", "learner.codes."),
    "target codes": {
        **_original("origin unit record", "learner.codes."),
        "learner.codes.early": Added(2),
        "learner.codes.wild": Added(2),
    },
    "poster": {
        **_original("velocity largest_target", "learner.heads."),
        "learner.heads.calibration": Added(3),
        "learner.heads.pending": Added(3),
    },
    "contest": {
        **_original("blends pending gram cross weights losses led", "learner.heads.contest."),
        "learner.heads.contest.faded_rows": None,
        "learner.heads.contest.calibration": Added(3),
    },
    "ridge": {
        **_original("gram cross weights solved_outputs new_rows", "learner.heads.ridge."),
        **_original("squared_error squared_goal", "learner.heads.ridge."),
    },
    "grids": {
        f"learner.heads.grids.{name}": Added(2)
        for name in ("sources", "slopes", "offsets", "cells", "gains", "powers")
    },
    "recent": _original("inputs labels faded successors count", "learner.heads.recent."),
    "tally": {
        **_original("rows warm_up waiting baselines arrived confusion extra sums", "tally."),
        **_original("window points stride", "tally."),
        **_original("found unfinished blocks watched", "tally.drifts."),
        **dict.fromkeys(_original("history mismatches period arrivals", "tally.rules."), Added(2)),
        **dict.fromkeys(_original("votes successors saved gram rows", "tally.rules."), Added(2)),
    },
    "timed": {"learner.turns": Added(2), "learner.waiting": Added(2)},
    "clock": {f"clock.{name}": Added(2) for name in ("waiting", "rows", "times")},
    "ledger": {
        f"ledger.{name}": Added(2)
        for name in ("rows", "kept", "marks.inputs", "marks.labels", "unlabelled", "known_from")
    },
}

# What a pickled estimator keeps beside its model and its settings, to learn from further batches.
ESTIMATOR: dict[str, Entries] = {
    "column": {
        **FORM,
        **_original("levels gaps whole identifier"),
        "long": Added(2, False),
        "gap_words": Added(3, {}),
        "fewest": Added(3, 1),
        "lexicon": Added(3, None),
        "low": Added(3, float("inf")),
        "high": Added(3, float("-inf")),
    },
    "moments": _original("rows mean squares low high present"),
    "warp": _original("gain spread bend"),
    "layer": _original("activation weights bias gamma linear"),
}


def filled(entries: Entries, written: Mapping[str, Any]) -> dict[str, Any]:
    """Add to what was written the meaning of each added entry that it lacks."""
    lacking = {name: e.lacking for name, e in entries.items() if e and name not in written}
    return {**written, **lacking}


def taken(entries: Entries, value: object) -> dict[str, Any]:
    """Give the attribute of an object that each entry names."""
    return {name: getattr(value, name) for name in entries}


def picked(entries: Entries, written: Mapping[str, Any]) -> dict[str, Any]:
    """Give the value of each entry, and nothing else."""
    whole = filled(entries, written)
    return {name: whole[name] for name in entries}


def hashed(entries: Entries, written: Mapping[str, Any]) -> list[Any]:
    """List the values that a digest covers. Adding an entry changes no older store's list."""
    return [written.get(name) for name, added in entries.items() if not added or name in written]
