"""The text term: a linear model of hashed words, word pairs and character n-grams."""
