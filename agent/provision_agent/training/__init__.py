"""Training values: a reader for each source, and what their steps add up to."""
