"""Synthetic reviews, whose words and other columns add up to a known rating."""

import numpy as np
import pandas as pd

LATIN, THAI = "abcdefghijklmnop", "กขคงจฉชซญดตถทธนบ"
CHINESE = "".join(map(chr, range(0x4E00, 0x4E60)))


def vocabulary(letters=LATIN, count=120):
    rng, length = np.random.default_rng(0), 2 if letters == CHINESE else 5
    return ["".join(rng.choice(list(letters), length)) for _ in range(count)]


# The first two words raise and lower a rating by 2, and the next ten move it a little.
EFFECTS = np.r_[2, -2, np.linspace(-1, 1, 10), np.zeros(108)]


def reviews(rows=1500, seed=0, letters=LATIN):
    """Give a table, and the part of its `rating` that is not noise of deviation 0.1."""
    rng, words = np.random.default_rng(seed), np.array(vocabulary(letters))
    chances = np.where(EFFECTS, 3, 1) / np.where(EFFECTS, 3, 1).sum()
    chosen = np.array([rng.choice(len(words), 8, replace=False, p=chances) for _ in range(rows)])
    texts = [(" " * (letters == LATIN)).join(own) for own in words[chosen]]
    price, size = rng.uniform(-1, 1, (2, rows))
    truth = EFFECTS[chosen].sum(axis=1) + price + 3 * price * size
    rating = truth + 0.1 * rng.standard_normal(rows)
    return pd.DataFrame({"review": texts, "price": price, "size": size, "rating": rating}), truth
