"""PostgreSQL's tables: their column types, keys, indexes and statistics."""
