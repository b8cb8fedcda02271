"""What people read: the printed summary, the figures and the HTML report."""
