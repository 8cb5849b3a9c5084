"""Builds the operators that several clauses need."""
