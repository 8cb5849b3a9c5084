"""Files as bytes: which there are, how they are encoded, and whether they have changed."""
