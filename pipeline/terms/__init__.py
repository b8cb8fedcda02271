"""A model is a sum of terms. Each kind of term has a folder here, with all that is its own.

`term.py` and `learner.py` define what a kind must give, and `settings/kinds.py` lists the kinds.
"""
