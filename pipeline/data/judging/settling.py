"""Settle how a table that has been read is to be taken, wherever its rows came from."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.data.column import Form
from pipeline.data.judging import row_numbers, spellings, target_copies
from pipeline.data.problem import target_positions
from pipeline.data.table import Table
from pipeline.settings import Data


@dataclass(frozen=True)
class NamedColumns:
    """These are the positions of the columns that the settings name, which no guess overrules."""

    targets: tuple[int, ...]
    beside: tuple[int, ...]  # the weight, exposure, offset and time
    regressed: tuple[int, ...]

    @classmethod
    def of(cls, table: Table, data: Data) -> "NamedColumns":
        targets = target_positions(table.judged(), data)
        named = [(use, getattr(data, use)) for use in ("weight", "exposure", "offset")]
        named += [("time", data.named_time)]
        beside = tuple(table.position(name, use) for use, name in named if name is not None)
        return cls(targets, beside, targets if data.task == "regression" or targets[1:] else ())

    def spelled(
        self, table: Table, reread: spellings.Reread, earlier: Sequence[Form] = ()
    ) -> tuple[Table, list[str]]:
        """Settle each column's form, and give notes. `earlier` are those of a stored learner."""
        table = spellings.with_numbers(table, [*self.beside, *self.regressed], reread)
        if earlier:
            return spellings.as_before(table, earlier, reread), []
        return target_copies.left_out(spellings.settled(table, self.targets, reread), self.targets)

    def judged(self, table: Table) -> Table:
        """Mark the identifiers and the row numbers, which only all the rows can show."""
        return row_numbers.left_out(table.judged(), self.targets, self.beside)
