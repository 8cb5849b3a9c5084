"""SQL text to typed algebra."""

from thalweg.binder.catalog import Catalog, Resolved, View
from thalweg.binder.parsing.statements import Statement, parse
from thalweg.binder.scalars.parameters import Parameters
from thalweg.binder.statement import bind

__all__ = ["Catalog", "Parameters", "Resolved", "Statement", "View", "bind", "parse"]
