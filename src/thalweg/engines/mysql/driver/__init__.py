"""Connecting to MySQL, running statements, and turning their rows into Arrow."""
