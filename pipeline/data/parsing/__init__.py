"""From the bytes of a file, or a data frame, to columns of float64."""
