"""An objective says what a model minimises, and how its outputs become predictions.

Each is one file here. `objective.py` defines what it must give, and `settings/kinds.py` lists them.
"""
