"""The range of one table's column that a join's condition leaves for each row of another."""
