"""What every dialect builds on: its base classes, allow-lists and standard SQL's calls."""
