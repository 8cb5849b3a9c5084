"""Compare Thalweg with DuckDB on random tables, queries and plans: `python -m testbed.fuzzer`."""
