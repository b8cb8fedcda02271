from functools import partial

from pipeline import Fit

# A fit that chooses nothing for itself.
plain_fit = partial(Fit, weights="gaussian", solver="exact")
PLAIN_SETTINGS = "weights=gaussian", "solver=exact"
