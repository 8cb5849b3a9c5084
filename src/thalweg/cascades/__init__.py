"""A search kernel: ORCA's Cascades jobs with Calcite's conventions. It knows nothing of SQL."""

from thalweg.cascades.expression import Binary, Expression, Nary, Unary

__all__ = ["Binary", "Expression", "Nary", "Unary"]
