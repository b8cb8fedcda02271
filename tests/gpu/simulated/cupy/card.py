"""The simulated card's properties and counters. Tests set and read them."""

memory = 2**32
shared_bytes = 99 * 1024
math_mode = 0
linalg_errors = "ignore"
backwards = False  # the order of a block's threads
uploaded = downloaded = launches = 0
copied = 0  # the bytes of matrices that CuPy would make contiguous before a product
