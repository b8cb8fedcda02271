"""Describe a sample of free text by two ordinary columns, which are compared as any others are."""

from collections import Counter

import numpy as np

from pipeline.data.column import Column
from pipeline.data.text import hashing
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator


def length_name(name: str) -> str:
    """Name the stand-in for the lengths of a column's texts. No column's own name has a tab."""
    return f"{name}\twords"


def stand_ins(column: Column, codes: HostArray) -> list[tuple[Column, HostArray]]:
    """Give a random word of each row, as a category, and the number of each row's words."""
    lexicon, rng = column.texts, generator(0, "words")
    drawn, lengths = [], []
    for some in hashing.batches(codes, [lexicon]):
        for text, lot in zip(lexicon.texts(some).to_pylist(), rng.random(len(some)), strict=True):
            words = text.split(" ")
            drawn.append(words[int(lot * len(words))])
            lengths.append(len(words))
    word = Column(column.name, "cased", levels=Counter(drawn))
    by_word = {each: word.code(each) for each in word.levels or ()}
    pairs = (word, [*map(by_word.get, drawn)]), (Column(length_name(column.name)), lengths)
    return [
        (own, np.where(np.isnan(codes), np.nan, np.array(values, float))) for own, values in pairs
    ]
