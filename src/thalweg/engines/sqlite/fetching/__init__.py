"""Requests run on a SQLite file, and their results as Arrow."""
