"""One SQL query across databases, files and DataFrames."""

from thalweg.errors import Cancelled, DataError, Error, QueryError, SourceError

__all__ = ["Cancelled", "DataError", "Error", "QueryError", "SourceError"]
