"""One SQL query across databases, files and DataFrames."""

from importlib import import_module
from typing import TYPE_CHECKING

from thalweg.errors import Cancelled, DataError, Error, QueryError, SourceError

if TYPE_CHECKING:
    from thalweg.algebra.tables import Statistics
    from thalweg.engines.declared import DeclaredDatabase, DeclaredTable
    from thalweg.engines.duckdb import File
    from thalweg.explain import Plan
    from thalweg.session.catalog.sources import Database
    from thalweg.session.connecting import connect
    from thalweg.session.declared import declare
    from thalweg.session.output.result import Result
    from thalweg.session.replaying import replay
    from thalweg.session.session import Session

__all__ = [
    "Cancelled",
    "DataError",
    "Database",
    "DeclaredDatabase",
    "DeclaredTable",
    "Error",
    "File",
    "Plan",
    "QueryError",
    "Result",
    "Session",
    "SourceError",
    "Statistics",
    "connect",
    "declare",
    "replay",
]

# Loaded on first use, so that `thalweg --help` and the kernel alone do not wait for DuckDB.
_HOMES = {
    "Database": "thalweg.session.catalog.sources",
    "DeclaredDatabase": "thalweg.engines.declared",
    "DeclaredTable": "thalweg.engines.declared",
    "File": "thalweg.engines.duckdb",
    "Plan": "thalweg.explain",
    "Result": "thalweg.session.output.result",
    "Session": "thalweg.session.session",
    "Statistics": "thalweg.algebra.tables",
    "connect": "thalweg.session.connecting",
    "declare": "thalweg.session.declared",
    "replay": "thalweg.session.replaying",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'thalweg' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
