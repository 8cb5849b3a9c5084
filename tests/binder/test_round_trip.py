"""A bound query, written back as SQL, gives what DuckDB gives for the original text."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest

from thalweg.algebra.relations import Sort
from thalweg.engines.duckdb.dialect import DuckDbDialect
from thalweg.engines.sql.writing.writer import write

QUERIES = [
    pytest.param(sql, id=f"{path.stem}:{line}")
    for path in sorted(Path(__file__).with_name("queries").glob("*.sql"))
    for line, sql in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
]
VALUES = [
    *(1, -5, 2**40, 2**70, 1.5, float("nan"), Decimal("1.50"), True, None),
    *("it's", "a\0b", "{0}", b"\x00\xff", UUID(int=7)),
    *(date(2020, 1, 1), date.max, time(1, 2), timedelta(1, 2, 3)),
    *(datetime(2020, 1, 1, 1), datetime(2020, 1, 1, tzinfo=UTC)),
    *([], [1, 2.5], ["a", None], [[1], [2]], {"a": 1, "b": "x"}),
]


@pytest.fixture
def check(local, bound):
    def check(sql, parameters=None):
        query = bound(sql, parameters)
        expected = local.cursor().sql(sql, params=parameters)
        actual = local.cursor().sql(write(query.relation, query.columns, DuckDbDialect()))
        assert list(query.names) == expected.columns
        assert actual.types == expected.types
        rows, wanted = actual.fetchall(), expected.fetchall()
        assert sorted(map(repr, rows)) == sorted(map(repr, wanted))
        for key in query.relation.order if isinstance(query.relation, Sort) else ():
            if key.column not in query.columns:
                break
            at = query.columns.index(key.column)
            assert [row[at] for row in rows] == [row[at] for row in wanted]

    return check


@pytest.mark.parametrize("sql", QUERIES)
def test_query(check, sql):
    check(sql)


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_parameter_keeps_its_value_and_type(check, value):
    check("SELECT $value, a FROM t", {"value": value})


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        ("SELECT ?, a FROM t WHERE a = ? AND dt > ? LIMIT ?", ["x", 2, "2000-01-01", 5]),
        ("SELECT $2 FROM t WHERE a IN $1 AND a = ANY($1)", [[1, 2], 3]),
        ("SELECT $N, INTERVAL ($n) DAY FROM range($n)", {"n": 2}),
        ("PIVOT u ON s IN ('a') USING sum(c + ?)", [1]),
    ],
)
def test_parameters_anywhere(check, sql, parameters):
    check(sql, parameters)
