"""The online learners that share one random layer, and the contest between them."""
