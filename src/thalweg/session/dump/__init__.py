"""A dump: one JSON document with all that a planning run was told, so that it can be replayed."""
