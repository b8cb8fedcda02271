"""The dense term: a random layer whose output weights are found by least squares."""
