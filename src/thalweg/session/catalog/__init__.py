"""What the names in a query refer to: sources, views, local tables and functions."""
