"""Engines that hold descriptions of tables and no rows, for planning with no database."""

from thalweg.engines.declared.declarations import DeclaredDatabase, DeclaredTable
from thalweg.engines.declared.engine import DeclaredEngine, DeclaredLocal

__all__ = ["DeclaredDatabase", "DeclaredEngine", "DeclaredLocal", "DeclaredTable"]
