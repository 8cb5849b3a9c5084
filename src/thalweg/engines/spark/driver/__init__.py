"""Connecting to Spark, running statements, and turning their rows into Arrow."""
