"""This package runs replays on a GPU: it packs the learners' state, and launches the kernels."""
