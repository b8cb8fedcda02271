"""A trained model: how it predicts, and the arrays in which it is stored."""
