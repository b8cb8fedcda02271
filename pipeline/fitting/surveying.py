"""A fit's first pass surveys the training rows, and gathers those that are held back."""

import operator
from dataclasses import dataclass

import numpy as np

from pipeline.data.blocks import Blocks, Survey
from pipeline.data.splitting.held_back import FEWEST_ROWS, TOGETHER_SHARE, HeldBack
from pipeline.numerics.arrays import HostArray, to_host
from pipeline.system.passes import Passes
from pipeline.terms.learner import HeldBackRows

_MOST_VALUES = 2**22
# The share and the most rows that are held back, if some learner must do without them.
_WITHHELD_SHARE, _MOST_WITHHELD = 0.12, 2**14
_MOST_OF_HISTORY = 0.3  # a short one gives up more, so that later rows can still judge
_MOST_LEFT_OUT = 2**12  # if they are left out one at a time, which costs no learner any rows


@dataclass(frozen=True)
class _Gathered:
    """This is what the survey's pass finds in a run of blocks. Those of two runs add up."""

    survey: Survey
    judges: list[HostArray]  # the held-back rows that judge, of weight above 0
    learned: int  # the rows of weight above 0 that are not held back

    def __add__(self, later: "_Gathered") -> "_Gathered":
        return _Gathered(*map(operator.add, vars(self).values(), vars(later).values()))


def surveyed(
    passes: Passes, raw: Blocks, withheld: bool, judges: bool, compared: bool = False
) -> tuple[Survey, HeldBackRows | None]:
    """Survey the rows, and hold some back if anything needs that and there are enough.

    `withheld` says that some learner must do without them. If very few groups leave too few rows on
    either side, such a learner gets the latest rows instead, or else random ones. `judges` says
    that intervals or a threshold need such rows anyway. A fit that may be `compared` with others
    judges on the rows that would be withheld.
    """
    rows, width = raw.split.train_rows, len(raw.columns) + len(raw.features) + raw.problem.outputs
    together = HeldBack.like_the_test(raw).together
    many = withheld or (compared and not together)
    most = min(_MOST_WITHHELD if many else _MOST_LEFT_OUT, max(256, _MOST_VALUES // width))
    if together:
        enough = min(1.2 * FEWEST_ROWS / rows, _MOST_OF_HISTORY) if raw.split.timeline else 0
        share = min(max(TOGETHER_SHARE, enough), most / rows)
        alike = HeldBack.like_the_test(raw, share)
        rules = [alike, *[HeldBack(share, timeline=alike.timeline), HeldBack(share)] * withheld]
    elif many:
        share = min(_WITHHELD_SHARE, most / rows)
        rules = [HeldBack.like_the_test(raw, share), HeldBack(share)]
    else:
        rules = [HeldBack(most / rows * judges)]
    for rule in dict.fromkeys(rules):
        whole = passes.reduce("survey", raw.holding(test=False), _gathered, operator.add, raw, rule)
        found: _Gathered = whole.result()
        learns = 4 * found.learned >= found.survey.inputs.rows or not (withheld or rule.together)
        if learns and sum(map(len, found.judges)) >= FEWEST_ROWS:
            return found.survey, HeldBackRows(rule, passes.begin("survey", _joined, whole))
    return found.survey, None


def alone(passes: Passes, raw: Blocks) -> Survey:
    """Survey the rows, and hold none back."""
    given = raw.holding(test=False), _gathered, operator.add, raw, HeldBack(0)
    found: _Gathered = passes.reduce("survey", *given).result()
    return found.survey


def _gathered(raw: Blocks, rule: HeldBack, block: range) -> _Gathered:
    rows = raw.table_rows(block, test=False)
    held, judging = rule.of(raw, block, rows)
    weighing = raw.problem.weights(rows) > 0
    judges = to_host(rows[judging & weighing])
    return _Gathered(raw.survey(block, rows), [judges], int((weighing & ~held).sum()))


def _joined(whole: _Gathered) -> HostArray:
    return np.concatenate(whole.judges)
