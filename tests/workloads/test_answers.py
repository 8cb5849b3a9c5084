"""The comparison accepts every answer that SQL allows, and no other."""

from datetime import UTC, datetime
from decimal import Decimal
from math import inf, nan
from zoneinfo import ZoneInfo

import duckdb
import pytest

from testbed.answers import Answer, WrongAnswer, check_answer, check_query, check_rows, same_value


@pytest.mark.parametrize(
    ("left", "right", "same"),
    [
        (1.0, 1.0 + 1e-12, True),
        (1.0, 1.0 + 1e-8, False),
        (nan, nan, True),
        (nan, None, False),
        (inf, -inf, False),
        (1, True, False),
        (1, Decimal(1), False),
        ([{"a": [nan, 0.1 + 0.2]}], [{"a": [nan, 0.3]}], True),
        ({"a": 1}, {"b": 1}, False),
        ([1, 2], [2, 1], False),
    ],
)
def test_values(left, right, same):
    assert same_value(left, right) is same


def test_rows_are_a_multiset():
    check_rows([(0.3, 1.0), (0.1 + 0.2, 2.0)], [(0.3, 2.0), (0.1 + 0.2, 1.0)])
    with pytest.raises(WrongAnswer, match="missing"):
        check_rows([(1,), (1,), (2,)], [(1,), (2,), (2,)])


@pytest.mark.parametrize("other", ["SELECT 1 AS b", "SELECT 1::BIGINT AS a"])
def test_names_and_types_count(other):
    with pytest.raises(WrongAnswer):
        check_answer(duckdb.sql("SELECT 1 AS a"), duckdb.sql(other))


@pytest.mark.parametrize(
    ("clauses", "allowed", "wrong"),
    [
        ("", "dcba", "aabc"),
        ("ORDER BY rank", "acbd", "bacd"),
        ("ORDER BY -rank DESC LIMIT 2", "ac", "ad"),
        ("ORDER BY rank LIMIT 2 OFFSET 1", "cb", "cc"),
        ("ORDER BY rank LIMIT 2 OFFSET 2", "bd", "ad"),
        ("ORDER BY 1 DESC", "dcba", "dbca"),
        ("ORDER BY name", "abcd", "acbd"),
        ("ORDER BY ALL", "abcd", "acbd"),
        ("LIMIT 2", "db", "dz"),
    ],
)
def test_ties(clauses, allowed, wrong):
    sql = (
        f"SELECT name FROM (VALUES ('a', 1), ('b', 2), ('c', 2), ('d', 3)) t(name, rank) {clauses}"
    )

    def check(names):
        answer = Answer(["name"], ["VARCHAR"], [(name,) for name in names])
        check_query(answer, duckdb.connect(), sql)

    check(allowed)
    with pytest.raises(WrongAnswer):
        check(wrong)


def test_times_in_a_repeated_hour_compare_as_instants():
    first = datetime(2025, 11, 2, 1, 30, tzinfo=ZoneInfo("America/New_York"))
    assert same_value(first, first.astimezone(UTC))
    assert not same_value(first, first.replace(fold=1))
