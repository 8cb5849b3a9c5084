"""Binds expressions: names, stars, calls, aggregates and windows."""
