"""Hold back some training rows, on which a fit makes its choices before it learns them too."""

from dataclasses import dataclass

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.splitting.lottery import GroupLottery
from pipeline.data.splitting.timeline import Timeline
from pipeline.numerics.arrays import Array, namespace
from pipeline.numerics.seeds import generator

# Where rows are held back together, in groups or in time, they are at most this share.
TOGETHER_SHARE = 0.15
FEWEST_ROWS = 10  # that can judge a choice
_MOST_LATEST = 0.75


@dataclass(frozen=True)
class HeldBack:
    """This picks training rows that stand to the others as the test rows do.

    Those are whole groups, or the latest rows, or random ones. Otherwise a model that only recalls
    a row's neighbours would look better here than in the test.
    """

    share: float
    latest: bool = False  # by their place in the table
    groups: GroupLottery | None = None
    timeline: Timeline | None = None  # if the latest are found by their time

    @classmethod
    def like_the_test(cls, raw: Blocks, share: float = TOGETHER_SHARE) -> "HeldBack":
        problem, split, timeline = raw.problem, raw.split, raw.split.timeline
        if timeline and not 0 < timeline.share_after(timeline.cut(1 - share)) <= _MOST_LATEST:
            timeline = None  # nearly all rows have the last time, as may be so of years
        if not problem.grouping:
            latest = split.kind == "last rows" and split.test_rows > 0
            return cls(share, latest, timeline=timeline)
        seed = int(generator(split.seed, "held back").integers(2**62))
        return cls(share, groups=problem.group_lottery(TOGETHER_SHARE, seed), timeline=timeline)

    @property
    def together(self) -> bool:
        """Whether rows belong together, so that leaving out one at a time would prove nothing."""
        return bool(self.groups or self.timeline)

    def of(self, raw: Blocks, block: range, rows: Array) -> tuple[Array, Array]:
        """Mark the block's training rows that are held back, and those of them that judge."""
        lots = generator(raw.split.seed, "held back", 1 + block.start).random(len(rows))
        xp, marks, share = namespace(rows), [], 1.0
        if self.groups:
            marks.append(self.groups.is_test(rows))
            share *= TOGETHER_SHARE
        if self.timeline:
            cut = self.timeline.cut(1 - self.share)
            marks.append(rows[:, self.timeline.column] > cut)
            share *= self.timeline.share_after(cut)
        if marks:
            drawn = xp.asarray(lots * share < self.share)
            return marks[0] | marks[-1], marks[0] & marks[-1] & drawn
        if self.latest:
            lots = 1 - (block.start + 1 + np.arange(len(rows))) / raw.split.train_rows
        held = xp.asarray(lots < self.share)
        return held, held
