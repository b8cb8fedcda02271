"""Our default fit beside boosted trees, on the same rows and cores."""
