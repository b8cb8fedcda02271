"""This package holds the solvers' algebra: a block's summary, a merge of two, and a finish."""
