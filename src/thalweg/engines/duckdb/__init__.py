"""The embedded engine: files, DataFrames and local tables, in the session's one DuckDB."""

from thalweg.engines.duckdb.engine import LocalEngine
from thalweg.engines.duckdb.files.options import File

__all__ = ["File", "LocalEngine"]
