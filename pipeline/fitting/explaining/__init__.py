"""Explain a tested model: how much each column matters, and the shape of its effect."""
