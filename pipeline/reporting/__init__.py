"""Show a stored run to people: the printed summary, the figures and the HTML report."""
