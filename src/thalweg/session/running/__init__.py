"""Statements while they run: their cursors, their errors, and how they are stopped."""
