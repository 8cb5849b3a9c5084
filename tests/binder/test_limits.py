"""Large queries bind. Larger ones, and bad ones, are refused with the cause."""

import pytest

from thalweg.algebra.relations import SetOperation, walk
from thalweg.binder import parse
from thalweg.errors import QueryError


def test_long_chains_are_flat(bound):
    (terms,) = bound(
        "FROM w WHERE " + " OR ".join(f"a = {i}" for i in range(1_000))
    ).relation.predicates
    assert len(terms.args) == 1_000
    union = bound(" UNION ALL ".join(["FROM w"] * 500)).relation
    assert isinstance(union, SetOperation)
    assert len(union.operands) == 500


def test_a_long_in_list(bound):
    query = bound(f"FROM w WHERE a IN ({', '.join(map(str, range(100_000)))})")
    assert len(query.relation.predicates[0].args) == 100_001


def test_chained_ctes_do_not_multiply(bound):
    steps = ", ".join(f"c{i + 1} AS (FROM c{i} UNION ALL FROM c{i})" for i in range(200))
    assert len(list(walk(bound(f"WITH c0 AS (FROM w), {steps} FROM c200").relation))) < 2_000


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT 1" + " " * 8_000_000, "8,000,000 characters"),
        ("SELECT " + "(" * 5_000 + "1" + ")" * 5_000, "nested expressions"),
        ("SELECT " + "NOT " * 5_000 + "true", "nested expressions"),
        ("SELECT 1" + " + 1" * 5_000, "nested expressions"),
        ("FROM (" * 300 + "FROM t" + ")" * 300, "nested queries"),
        ("WITH " + ", ".join(f"c{n} AS (FROM t)" for n in range(5_001)) + " FROM t", "5,000 CTEs"),
        ("FROM t" + ", t" * 300, "256 tables"),
        ("FROM t" + " JOIN t" * 40, "syntax error"),
        ("SELECT a\nFROM t WHERE WHERE", "LINE 2"),
        ("SELECT 'open", "unterminated"),
        ("SELEC 1", "SELEC"),
        ("SELECT 1\0", "NUL"),
        ("WITH c AS (DELETE FROM t RETURNING *) SELECT 1", "cannot change a table"),
        ("FROM t AT (VERSION => 1)", "Unsupported syntax: AT"),
        ("FROM (SHOW TABLES)", "Unsupported syntax: SHOW"),
        ("PIVOT (FROM t WHERE a > $1) ON a", "cannot have parameters"),
        ("SELECT nope FROM t", '"nope" not found'),
        ("SELECT $b FROM t", "parameter"),
        ("SELECT . a FROM t", "syntax error"),
        ("SELECT columns() FROM t", "columns does not exist"),
    ],
    ids=lambda text: text[:24],
)
def test_refusal(bound, sql, message):
    with pytest.raises(QueryError, match=message):
        bound(sql)


def test_statements_as_people_save_them():
    statements = parse("\ufeff-- one\nSELECT ';' ;; /* two */ DROP VIEW v; SET threads = 1;\n")
    assert [(statement.kind, statement.text) for statement in statements] == [
        ("query", "SELECT ';'"),
        ("drop view", "DROP VIEW v"),
        ("other", "SET threads = 1"),
    ]
