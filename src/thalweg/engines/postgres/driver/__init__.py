"""Connecting to PostgreSQL, running statements, and turning their rows into Arrow."""
