"""Typed scalars: constants, calls, and what DuckDB says of their types."""
