"""Sum scores over rows, and turn them into the metrics and curves that a run reports."""
