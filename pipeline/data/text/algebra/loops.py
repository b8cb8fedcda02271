"""Hash the words, word pairs and character n-grams of folded texts into buckets.

Every hash is a sum of code points times fixed odd numbers, modulo 2⁴⁰, whose upper half is the
bucket. That needs no table of words, and ONNX can do the same in int64. Stored models depend on
these constants.
"""

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.compiling import jit

BITS = 20
MASK = 2 ** (2 * BITS) - 1
# Words and their pairs have the buckets below this, and n-grams have as many above.
HALF = 2**BITS
GRAMS = 3, 4
# A letter's factor follows from its place in its word or n-gram, and repeats after so many.
PLACES = 64
FACTORS = np.array([pow(0x9E3779B97F4A7C15, 1 + i, 2**61 - 1) & MASK | 1 for i in range(PLACES)])
PAIRING = 0x2545F5  # times the first word's hash
SPACE = 32


@jit(nogil=True)
def hashed(
    utf8: HostArray, offsets: HostArray, with_spans: bool
) -> tuple[HostArray, HostArray, HostArray]:
    """Give where each text's buckets start, and the buckets, of which no text has one twice.

    With spans, each bucket also gets the numbers of the first and last word that it comes from.
    A text without words has just bucket 0.
    """
    count, longest = len(offsets) - 1, 0
    for text in range(count):
        longest = max(longest, offsets[text + 1] - offsets[text])
    room = (1 + len(GRAMS)) * (offsets[-1] - offsets[0] + count)
    starts, buckets = np.zeros(count + 1, np.int64), np.empty(room, np.int32)
    spans = np.empty((room if with_spans else 0, 2), np.int32)
    letters, words = np.empty(longest + 2, np.int64), np.empty(longest + 2, np.int32)
    seen, end = np.zeros(2 * HALF // 32, np.uint32), 0

    def add(end: int, bucket: int, first: int, last: int) -> int:
        is_new = 1 - (seen[bucket >> 5] >> (bucket & 31) & 1)
        seen[bucket >> 5] |= np.uint32(1 << (bucket & 31))
        buckets[end] = bucket
        if with_spans:
            spans[end, 0], spans[end, 1] = first, last
        return int(end + is_new)

    for text in range(count):
        length = _decoded(utf8[offsets[text] : offsets[text + 1]], letters)
        word, place, own, before = 0, 0, 0, 0
        words[0] = -1
        for at in range(1, length):
            words[at] = word
            if letters[at] != SPACE:
                own, place = (own + letters[at] * FACTORS[place % PLACES]) & MASK, place + 1
                continue
            end = add(end, own >> BITS, word, word)
            if word:
                end = add(end, ((before * PAIRING + own) & MASK) >> BITS, word - 1, word)
            word, place, own, before = word + 1, 0, 0, own
        for size in GRAMS:
            for at in range(length - size + 1):
                own = 0
                for place in range(size):
                    own += letters[at + place] * FACTORS[place]
                first = words[at] + (letters[at] == SPACE)
                end = add(end, HALF + ((own & MASK) >> BITS), first, words[at + size - 1])
        for at in range(starts[text], end):
            seen[buckets[at] >> 5] = 0
        starts[text + 1] = end
    return starts, buckets[:end], spans[:end]


@jit(nogil=True)
def _decoded(utf8: HostArray, letters: HostArray) -> int:
    """Write a text's code points between two spaces, and count them all."""
    letters[0], last = SPACE, 0
    for byte in utf8:
        if byte >> 6 == 2:
            letters[last] = letters[last] << 6 | byte & 63
        else:
            last += 1
            letters[last] = byte & (127 if byte < 128 else 31 if byte < 224 else 15 >> (byte > 239))
    letters[last + 1] = SPACE
    return last + 2


@jit(nogil=True)
def weighed(
    starts: HostArray, buckets: HostArray, known: HostArray, rarity: HostArray
) -> tuple[HostArray, HostArray]:
    """Give each bucket's place among the rising `known` ones, and its value, or else two zeros.

    The values are the known buckets' `rarity`, scaled to length 1 in each half of a text's buckets.
    """
    # For each run of 32 buckets: a bit for each that is known, and the count of those before.
    table = np.zeros((2 * HALF // 32, 2), np.uint32)
    for place in range(len(known) - 1, -1, -1):
        table[known[place] >> 5, 0] |= np.uint32(1 << (known[place] & 31))
        table[known[place] >> 5, 1] = place
    places, values = np.empty(len(buckets), np.int32), np.empty(len(buckets), np.float32)
    for text in range(len(starts) - 1):
        of_words, of_grams = 1e-30, 1e-30
        for at in range(starts[text], starts[text + 1]):
            run, bit = buckets[at] >> 5, buckets[at] & 31
            is_known = table[run, 0] >> bit & 1
            places[at] = is_known * (table[run, 1] + _ones(table[run, 0] & ((1 << bit) - 1)))
            values[at] = is_known
        # In a loop of their own, the reads of `rarity` need not wait for those of the table.
        for at in range(starts[text], starts[text + 1]):
            values[at] = value = values[at] * rarity[places[at]]
            of_words += value * value * (buckets[at] < HALF)
            of_grams += value * value * (buckets[at] >= HALF)
        of_words, of_grams = of_words**-0.5, of_grams**-0.5
        for at in range(starts[text], starts[text + 1]):
            values[at] *= of_words if buckets[at] < HALF else of_grams
    return places, values


@jit(nogil=True)
def _ones(bits: int) -> int:
    """Count the ones among 32 bits."""
    bits -= bits >> 1 & 0x55555555
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333)
    return ((bits + (bits >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24) & 255


@jit(nogil=True)
def counted(starts: HostArray, buckets: HostArray, times: HostArray) -> HostArray:
    """Count the rows that have each bucket, where so many `times` rows have each text."""
    counts = np.zeros(2 * HALF, np.uint32)
    for text in range(len(times)):
        for at in range(starts[text], starts[text + 1]):
            counts[buckets[at]] += times[text]
    return counts
