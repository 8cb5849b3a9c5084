"""The vocabulary of queries: types, scalars, tables, relational operators and their properties."""
