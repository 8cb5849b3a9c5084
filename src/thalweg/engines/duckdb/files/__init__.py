"""Files as tables: which there are, how each is laid out, and what type each column has."""
