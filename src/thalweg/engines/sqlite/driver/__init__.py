"""Connecting to SQLite, running statements, and turning their rows into Arrow."""
