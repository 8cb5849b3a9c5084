"""Where the server's own answer would differ from DuckDB's, though each function agrees."""

from decimal import Decimal
from math import inf

import pytest

import thalweg

GROUPED = [
    "SELECT v, count(*) AS n FROM b GROUP BY v",
    "SELECT v, count(*) OVER (PARTITION BY v) AS n FROM b",
]


@pytest.mark.parametrize("query", GROUPED)
def test_an_exact_filter_does_not_split_a_views_group(mysql, connect, query):
    mysql.execute(
        "CREATE TABLE b (v VARCHAR(3)); INSERT INTO b VALUES ('a'), ('A'), ('b');"
        f"CREATE VIEW t AS {query}"
    )
    db = connect(mysql.url)
    for table in "src.t", f"native('src', '{query}')":
        assert db.sql(f"FROM {table} WHERE v = 'a'").fetchall() == [("a", 2)]


def test_a_views_quotient_has_only_the_digits_that_it_shows(mysql, connect):
    mysql.execute("CREATE TABLE b AS SELECT 1 AS x; CREATE VIEW t AS SELECT x / 3 AS v FROM b")
    result = connect(mysql.url).sql("SELECT v * 3 FROM src.t WHERE v = 0.3333")
    assert result.fetchall() == [(Decimal("0.9999"),)]


@pytest.mark.parametrize("key", ["y", "y::DECIMAL(7,2)", "coalesce(y, 0)"])
def test_a_join_of_two_scales_matches_only_equal_numbers(mysql, connect, key):
    mysql.execute(
        "CREATE TABLE a (x DECIMAL(5,2)); INSERT INTO a VALUES (999.99), (1.5), (2);"
        "CREATE TABLE b (y DECIMAL(5,0)); INSERT INTO b VALUES (5000), (1), (2);"
        f"CREATE TABLE c (x DECIMAL(30,30)); INSERT INTO c VALUES (0.{'9' * 30})"
    )
    db = connect(mysql.url)
    assert db.sql(f"SELECT y FROM src.a JOIN src.b ON x = {key}").fetchall() == [(2,)]
    assert db.sql(f"SELECT y FROM src.c JOIN src.b ON x = {key}").fetchall() == []


@pytest.mark.parametrize("function", ["sum", "avg"])
def test_a_sum_of_doubles_that_overflows_is_never_zero(mysql, connect, function):
    mysql.execute("CREATE TABLE t (x DOUBLE); INSERT INTO t VALUES (1)")
    query, before = f"SELECT {function}(x) FROM src.t", connect(mysql.url)
    assert before.sql(query).fetchall() == [(1,)]
    mysql.execute("INSERT INTO t VALUES (1e308), (1e308)")
    assert connect(mysql.url).sql(query).fetchall() == [(inf,)]
    assert before.sql(query).fetchall() == [(inf,)]


def test_a_decimal_past_38_digits_does_not_wrap_around(mysql, connect):
    mysql.execute(
        f"CREATE TABLE t (x DECIMAL(38)); INSERT INTO t VALUES {f'({10**38 - 1}),' * 3}(9)"
    )
    with pytest.raises(thalweg.DataError, match=str(3 * 10**38 + 6)):
        connect(mysql.url).sql("SELECT sum(x) FROM src.t").fetchall()


@pytest.mark.parametrize(
    ("type", "values", "text"),
    [
        ("ENUM('a', '')", "(0), (2)", ""),
        ("VARCHAR(3) COLLATE cp932_bin", "(_cp932 x'EEE0'), (_cp932 x'FBFC')", "髙"),
    ],
)
def test_two_stored_values_may_be_one_text(mysql, connect, type, values, text):
    mysql.execute(
        f"SET sql_mode = ''; CREATE TABLE t (v {type} UNIQUE); INSERT INTO t VALUES {values}"
    )
    db = connect(mysql.url)
    assert db.sql("SELECT DISTINCT v FROM src.t").fetchall() == [(text,)]
    assert db.sql(f"SELECT count(*) FROM src.t WHERE v = '{text}'").fetchall() == [(2,)]


def test_a_bit_declared_as_text_is_a_digit(mysql, connect):
    mysql.execute("CREATE TABLE t (v BIT(1)); INSERT INTO t VALUES (1)")
    assert connect(mysql.url, types={"bit": "VARCHAR"}).sql("FROM src.t").fetchall() == [("1",)]


def test_a_zone_further_east_than_the_server_takes(mysql, connect):
    mysql.execute("CREATE TABLE t (v TIMESTAMP NULL); INSERT INTO t VALUES (from_unixtime(86400))")
    db = connect(mysql.url, session={"time_zone": "Pacific/Kiritimati"})
    assert db.sql("SELECT epoch(v) FROM src.t").fetchall() == [(86400,)]
