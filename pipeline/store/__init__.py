"""The result store: its format, its checks, and the progress that is saved beside it."""
