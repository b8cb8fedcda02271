"""A replay from its set-up to its stored state, and its continuation on later rows."""
