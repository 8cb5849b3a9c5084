"""A server may hold 0000-00-00, which stands for no date, and also 2024-00-10 and 2024-02-31."""

from __future__ import annotations

import re

from thalweg.engines.mysql.literals import string
from thalweg.engines.sql.catalog.conversion_errors import advice
from thalweg.engines.sql.quoting import as_template
from thalweg.errors import DataError

_IS_REAL = "YEAR({0}) AND DAY({0}) BETWEEN 1 AND DAY(LAST_DAY({0}))"
_PARTS = "YEAR({0}) + MONTH({0}) + DAY({0})"
_REPORT = re.compile(r"<bad date (.*?), (.*?)>")


def checked_date(table: str, column: str) -> str:
    """A template that gives a real date, NULL for the zero date, and fails on any other.

    A read-only account can fail by overflowing ~0. The error then quotes the sum, but no value.
    """
    report = as_template(string(f"<bad date {table}, {column}>"))
    overflow = f"LOCATE({report}, HEX({{0}})) + {_PARTS} + ~0 = 0"
    return f"IF(IF({_IS_REAL}, 1, {overflow}), {{0}}, NULL)"


def bad_date_in(message: str) -> DataError | None:
    """The error that `checked_date` stands for, given the server's message."""
    if not (report := _REPORT.search(message)):
        return None
    table, column = report.groups()
    return DataError(
        f"Column {column} of {table} holds a date that is partial or not in the calendar, as"
        f" 2024-00-10 and 2023-02-31 are. {advice(table, column, 'VARCHAR')}"
    )
