"""SQL text to syntax nodes. DuckDB parses the text, and these modules read the tree it gives."""
