"""Files, locks, retries and the terminal."""
