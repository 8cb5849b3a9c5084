"""The type of each column, inferred from the text of its values."""
