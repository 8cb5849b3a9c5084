"""How a statement fails on meeting a value that does not fit its column's type."""

from __future__ import annotations

import re
from typing import NamedTuple

from thalweg.algebra.types import SqlType
from thalweg.engines.postgres.literals import string
from thalweg.engines.sql.catalog.conversion_errors import conversion_error
from thalweg.engines.sql.quoting import as_template
from thalweg.errors import DataError

_REPORT = re.compile(r"<misfit (.*?), (.*?) as (.*?): (.*)>", re.DOTALL)


class Place(NamedTuple):
    table: str
    column: str


def failure(place: Place, type: SqlType, result: str) -> str:
    """A template that fails on its value, {0}. A read-only role can only raise by a bad cast."""
    report = string(f"<misfit {place.table}, {place.column} as {type.name}: ")
    return f"({as_template(report)} || left({{0}}::text, 200) || '>')::{result}"


def conversion_error_in(message: str) -> DataError | None:
    """The error that a `failure` stands for, given the server's message."""
    report = _REPORT.search(message)
    return conversion_error(*report.groups()) if report else None
