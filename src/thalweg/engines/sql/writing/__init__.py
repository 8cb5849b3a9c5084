"""Turning operators into SQL statements, in any dialect."""
