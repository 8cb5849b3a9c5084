"""SQL text to syntax trees: sqlglot's DuckDB parser, extended a layer at a time."""
