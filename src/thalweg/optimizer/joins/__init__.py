"""Join graphs, and the search for their order."""
