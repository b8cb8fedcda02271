"""The solvers: the passes by which each finds the dense layer's coefficients."""
