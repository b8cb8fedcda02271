"""The simulated card's properties and counters. Tests set and read them."""

memory = 2**32
taken = 0  # of that memory, by others
shared_bytes = 99 * 1024
math_mode = 0
linalg_errors = "ignore"
backwards = False  # the order of a block's threads
uploaded = downloaded = launches = 0
longest = {}  # the longest axis of any array that came down, by the function that fetched it
read = 0  # rows of a table, where a test counts them
copied = 0  # the bytes of matrices that CuPy would make contiguous before a product
