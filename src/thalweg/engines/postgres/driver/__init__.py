"""Connecting to PostgreSQL, and running statements on it."""
