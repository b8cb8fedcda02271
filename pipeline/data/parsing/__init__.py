"""Turn the bytes of a file, or a data frame, into columns of float64."""
