"""Running one query's requests on a snapshot, and turning their rows into Arrow."""
