"""A run of joins with no order yet, and how its operands are connected."""
