"""A query's result, and the formats in which it is shown and exported."""
