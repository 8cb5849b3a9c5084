"""The errors of DuckDB and of the system, as ours."""

from __future__ import annotations

import re

import duckdb

from thalweg.engines.sql.catalog.conversion_errors import FEWER_PLACES
from thalweg.errors import Cancelled, DataError, Error, QueryError, SourceError, UnreadableColumn
from thalweg.secrecy import shown

_KINDS: list[tuple[type[Exception], type[Error]]] = [
    (duckdb.InterruptException, Cancelled),
    (duckdb.IOException, SourceError),
    (duckdb.DataError, DataError),
    (duckdb.InvalidInputException, DataError),
    (duckdb.OperationalError, Error),
    (duckdb.Error, QueryError),
]
_SECOND_CATALOG = "a single transaction can only write to a single attached database"
_TEMPORARY_AND_STORED = (
    "One transaction cannot change both temporary objects and the database file."
    " Fill temporary tables before BEGIN"
)
_UNREADABLE = re.compile(r"Invalid Input Error: (Column .+ holds .+ [Pp]ass .+)", re.DOTALL)
_LONG_PRODUCT = re.compile(r"Needed scale \d+ to|Overflow in multiplication of DECIMAL\(38")
_WORKING_COLUMN = re.compile(r" when casting from source column (c\d+|\W*#\d+_\W*)$")


def as_ours(error: Exception, planned: bool = False) -> Exception:
    """Any other error is left as it is. `planned` SQL has none of the user's column names."""
    kind: type = type(error)
    if kind is OSError and (named := re.match(r"([A-Z][\w ]+) Error: ", str(error))):
        # An Arrow reader keeps only the text of DuckDB's error.
        kind = getattr(
            duckdb, f"{named[1].title().replace(' ', '')}Exception", duckdb.OperationalError
        )
    if kind is QueryError and _lacks_advice(str(error)):  # the binder's
        return QueryError(_with_advice(_without_excerpt(error)))
    for theirs, ours in _KINDS:
        if issubclass(kind, theirs):
            message = _without_excerpt(error)
            if _SECOND_CATALOG in message:
                return QueryError(_TEMPORARY_AND_STORED)
            if unreadable := _UNREADABLE.fullmatch(message):
                return UnreadableColumn(unreadable[1])
            return ours(_with_advice(_WORKING_COLUMN.sub("", message) if planned else message))
    if isinstance(error, OSError) and (error.errno or kind is OSError):  # not a handler's timeout
        place = f": {shown(error.filename)}" if error.filename else ""
        return Error(f"{error.strerror or error}{place}")
    return error


def _without_excerpt(error: Exception) -> str:
    return str(error).split("\n\nLINE ")[0]


def _lacks_advice(message: str) -> bool:
    """A product has the places of both its operands, which an inferred scale makes many."""
    return _LONG_PRODUCT.search(message) is not None and FEWER_PLACES not in message


def _with_advice(message: str) -> str:
    return f"{message}\n{FEWER_PLACES}" if _lacks_advice(message) else message
