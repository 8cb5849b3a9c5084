"""Binds queries: SELECT and its clauses, set operations and CTEs."""
