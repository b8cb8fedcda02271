"""Replays on a GPU: the learners' state as the kernels take it, and their launches."""
