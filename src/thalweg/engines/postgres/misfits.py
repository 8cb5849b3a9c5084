"""Values that do not fit their column's type, and how a statement fails on meeting one."""

from __future__ import annotations

import re

from thalweg.algebra.types import SqlType
from thalweg.engines.postgres.literals import string
from thalweg.errors import DataError

_REPORT = re.compile(r"<misfit (.*?) as (.*?): (.*)>", re.DOTALL)
ADVICE = (
    "Declare another type, such as VARCHAR or DOUBLE, in the source's `types` option: "
    "for one 'table.column', or for every column of a type such as 'numeric'"
)


def misfit(column: str, type: SqlType | str, value: object) -> DataError:
    return DataError(f"{column} holds {value}, which does not fit {type}. {ADVICE}")


def failure(column: str, type: SqlType, result: str) -> str:
    """A template that fails on its value, {0}. A read-only role can only raise by a bad cast."""
    report = string(f"<misfit {column} as {type.name}: ").replace("{", "{{").replace("}", "}}")
    return f"({report} || left({{0}}::text, 200) || '>')::{result}"


def misfit_in(message: str) -> DataError | None:
    """The error that a `failure` stands for, given the server's message."""
    report = _REPORT.search(message)
    return misfit(*report.groups()) if report else None
