"""Binds FROM clauses: tables, joins, table functions and pivots."""
