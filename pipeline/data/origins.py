"""Trace a row of a sifted table back to its place in the table that the user gave."""

from pipeline.data.cache.shards import Shard
from pipeline.data.table import Table


def origin(table: Table, row: int) -> tuple[Shard, int]:
    """Find the array that holds a table's row, and the row's place in that array."""
    for segment in table.segments:
        if row < segment.rows:
            return segment.shard, int(segment.places()[row]) if segment.sieve else segment.span[row]
        row -= segment.rows
    raise IndexError(row)


def position(table: Table, shard: Shard, place: int) -> int | None:
    """Find which row of an unsifted table lies at this place of an array, if any does."""
    before = 0
    for segment in table.segments:
        if segment.shard == shard and place in segment.span:
            return before + segment.span.index(place)
        before += segment.rows
    return None
