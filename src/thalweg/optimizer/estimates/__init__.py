"""How many rows each relation has. Estimates affect only cost."""
