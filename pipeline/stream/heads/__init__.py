"""A head is an online predictor. Several share one random layer, and compete to answer."""
