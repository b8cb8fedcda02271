from contextlib import contextmanager

from cupy import card


@contextmanager
def errstate(*, linalg):
    before, card.linalg_errors = card.linalg_errors, linalg
    try:
        yield
    finally:
        card.linalg_errors = before
