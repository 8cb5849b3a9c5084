"""The search for the best joins of one join graph."""
