"""Decide whether a result is DuckDB's answer.

`check_query(result, oracle, sql)` accepts every answer that SQL allows. `check_answer` and
`check_rows` compare with one given answer. Each raises `WrongAnswer`.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

import duckdb
import sqlglot
from sqlglot import exp

Row = Sequence[Any]

RELATIVE_TOLERANCE = 1e-9
ABSOLUTE_TOLERANCE = 1e-12  # for sums that cancel to about zero
EPOCH = datetime.fromtimestamp(0, UTC)


class WrongAnswer(AssertionError):
    pass


@dataclass(frozen=True)
class Answer:
    columns: list[str]
    types: list[str]
    rows: list[Row]

    @classmethod
    def of(cls, result: Any) -> Self:
        """Read a Thalweg result or a DuckDB relation to its end."""
        if isinstance(result, cls):
            return result
        return cls(list(result.columns), [str(kind) for kind in result.types], result.fetchall())


def check_query(
    result: Any, oracle: duckdb.DuckDBPyConnection, sql: str, expected: Answer | None = None
) -> None:
    """Compare with the oracle's answer to `sql`, which is `expected` if that is known already.

    Rows must follow the outermost ORDER BY. Tied rows may come in any order, and the outermost
    LIMIT may keep any of them.
    """
    actual, expected = Answer.of(result), expected or Answer.of(oracle.sql(sql))
    try:
        check_answer(actual, expected, ordered=True)
    except WrongAnswer:
        _check_heading(actual, expected)
        _check_count(actual.rows, expected.rows)
        query = sqlglot.parse_one(sql, read="duckdb")
        while isinstance(query, exp.Subquery) and not _orders_or_limits(query):
            query = query.this
        if not _orders_or_limits(query):
            return check_rows(actual.rows, expected.rows)
        ties = _tied_runs(oracle, query, expected.columns)
        if ties is None:
            raise
        offset = query.args.get("offset")
        skipped = oracle.sql(f"SELECT {offset.expression.sql('duckdb')}") if offset else None
        _check_runs(actual.rows, ties, int(skipped.fetchall()[0][0] or 0) if offset else 0)


def check_answer(result: Any, expected: Any, *, ordered: bool = False) -> None:
    """Compare names, types and rows. Each side is an `Answer`, a result or a relation."""
    actual, expected = Answer.of(result), Answer.of(expected)
    _check_heading(actual, expected)
    check_rows(actual.rows, expected.rows, ordered=ordered)


def check_rows(actual: Sequence[Row], expected: Sequence[Row], *, ordered: bool = False) -> None:
    """Compare rows in order, or as multisets."""
    _check_count(actual, expected)
    if ordered:
        for number, (got, wanted) in enumerate(zip(actual, expected, strict=True), 1):
            if not same_value(got, wanted):
                raise WrongAnswer(f"row {number} is {got!r}, not {wanted!r}")
    elif extra := _unmatched(actual, expected):
        raise WrongAnswer(f"unexpected {extra[:3]!r}, missing {_unmatched(expected, actual)[:3]!r}")


def same_value(left: Any, right: Any) -> bool:
    """Equal at any depth, with floats equal up to rounding, and NaN equal to itself."""
    (left_shape, left_floats), (right_shape, right_floats) = _split(left), _split(right)
    return left_shape == right_shape and _close(left_floats, right_floats)


def _check_heading(actual: Answer, expected: Answer) -> None:
    if actual.columns != expected.columns:
        raise WrongAnswer(f"the columns are {actual.columns}, not {expected.columns}")
    if actual.types != expected.types:
        raise WrongAnswer(f"the types are {actual.types}, not {expected.types}")


def _check_count(actual: Sequence[Row], expected: Sequence[Row]) -> None:
    if len(actual) != len(expected):
        raise WrongAnswer(
            f"{len(actual)} rows, not {len(expected)}: {actual[:3]!r} against {expected[:3]!r}"
        )


def _split(value: Any) -> tuple[Hashable, list[float]]:
    """The part of a value that compares exactly, and the finite floats in it."""
    floats: list[float] = []

    def shape(part: Any) -> Hashable:
        if isinstance(part, float):
            if not math.isfinite(part):
                return float, repr(part)
            floats.append(part)
            return float
        if isinstance(part, datetime) and part.tzinfo:
            # In the hour that repeats each autumn, Python's == does not compare instants.
            return type(part), part - EPOCH
        if isinstance(part, list | tuple):
            return tuple(map(shape, part))
        if isinstance(part, dict):
            return dict, *map(shape, part.items())
        return type(part), part  # Python holds 1, True and Decimal(1) equal

    return shape(value), floats


def _close(left: list[float], right: list[float]) -> bool:
    return all(
        math.isclose(a, b, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)
        for a, b in zip(left, right, strict=True)
    )


def _unmatched(rows: Sequence[Row], pool: Sequence[Row]) -> list[Row]:
    """The rows left over once each has taken a partner from the pool."""
    partners = defaultdict(list)
    for shape, floats in sorted(map(_split, pool), key=lambda pair: pair[1], reverse=True):
        partners[shape].append(floats)
    left_over = []
    # Both sides are sorted, so a row's partner is nearly always the first one tried.
    for shape, floats, row in sorted(((*_split(row), row) for row in rows), key=lambda t: t[1]):
        candidates = partners[shape]
        for index in reversed(range(len(candidates))):
            if _close(floats, candidates[index]):
                del candidates[index]
                break
        else:
            left_over.append(row)
    return left_over


def _orders_or_limits(query: exp.Expr) -> bool:
    return any(query.args.get(clause) for clause in ("order", "limit", "offset"))


def _tied_runs(
    oracle: duckdb.DuckDBPyConnection, query: exp.Expr, columns: list[str]
) -> list[list[Row]] | None:
    """The answer before its LIMIT, cut into runs of equal sort keys. None if that is unknown."""
    query = query.copy()
    query.set("limit", None)
    query.set("offset", None)
    names = [name.lower() for name in columns]
    positions, added = [], 0
    for term in query.args["order"].expressions if query.args.get("order") else []:
        key = term.this
        if key.is_int:
            positions.append(int(key.name) - 1)
        elif isinstance(key, exp.Column) and not key.table and key.name.lower() in names:
            positions.append(names.index(key.name.lower()))
        elif isinstance(query, exp.Select):
            query.append("expressions", key.copy())
            positions.append(len(columns) + added)
            added += 1
        else:
            return None
    try:
        rows = oracle.sql(query.sql("duckdb")).fetchall()
    except duckdb.Error:
        return None
    runs: list[list[Row]] = []
    previous = None
    for row in rows:
        keys = [row[position] for position in positions]
        if not same_value(keys, previous):
            runs.append([])
        runs[-1].append(row[: len(columns)])
        previous = keys
    return runs


def _check_runs(rows: Sequence[Row], runs: list[list[Row]], offset: int) -> None:
    """Each row must come from the run that covers its position."""
    start = -offset
    for run in runs:
        end = start + len(run)
        if (covered := rows[max(start, 0) : max(end, 0)]) and (extra := _unmatched(covered, run)):
            raise WrongAnswer(
                f"from row {max(start, 0) + 1}: {extra[0]!r} is not among {run[:3]!r}"
            )
        start = end
    if start < len(rows):
        raise WrongAnswer(f"only {start} of the {len(rows)} rows could be checked")
