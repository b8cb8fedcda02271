"""The order of a fit's passes over the rows, whatever runs them."""
