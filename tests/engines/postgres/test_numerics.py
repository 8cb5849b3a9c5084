"""A `numeric` keeps all its digits, unless the column is itself an inexact quotient."""

import re
from decimal import Decimal

import pytest

import thalweg
from testbed.databases import READER
from thalweg.execution import executor

WALLETS = """
    CREATE TABLE t (
        n int, big int8, bal numeric(36,18), price numeric(10,2), f float8, wei numeric);
    INSERT INTO t VALUES
        (3, 30, 1.000000000000000001, 10.01, 1 / 3.0, 1123456789012345678),
        (7, 70, 1.000000000000000002, 20.03, 0.1, 2000000000000000001);
    CREATE TABLE kept AS SELECT price / n AS x FROM t;
    CREATE FUNCTION ratio(a numeric, b numeric) RETURNS numeric LANGUAGE plpgsql
    AS 'BEGIN RETURN a / b; END'"""
EXACT = [
    "SELECT n / 10 AS bucket, sum(bal) AS x FROM t GROUP BY 1",
    "SELECT sum(bal) AS x FROM t GROUP BY n / 10 ORDER BY avg(price)",
    "WITH c AS (SELECT sum(bal) s, avg(price) p FROM t) SELECT a.s AS x, b.p FROM c a, c b",
    "SELECT x FROM (SELECT bal + 0 AS x, bal / 3 AS y FROM t OFFSET 0) z WHERE y > 0",
    "SELECT wei::numeric(60,18) / 1e18 AS x FROM t",
    "SELECT CASE WHEN avg(n) > 0 THEN sum(bal) END AS x FROM t",
    "SELECT CASE WHEN count(*) > 0 THEN sum(bal) ELSE avg(bal) END AS x FROM t",
    "SELECT avg(price) AS x FROM t UNION SELECT sum(bal) FROM t ORDER BY 1",
    "SELECT sum(big / 7) AS x FROM t",
    "SELECT bal * (n / 2) AS x FROM t",
    "SELECT round(avg(bal), 18) AS x FROM t",
    "SELECT coalesce(bal, 0) AS x FROM t",
    "SELECT price * 1.0825 * 1.0375 * 0.9725 AS x FROM t",
    "SELECT f::numeric AS x FROM t",
    "SELECT ratio(price, n) AS x FROM t",
    "SELECT x FROM kept",
    "SELECT wei * 1e15 AS x FROM t",
]
INEXACT = [
    "SELECT sum(bal) AS total, avg(price) AS x FROM t GROUP BY n / 10",
    "SELECT price / n AS x FROM t ORDER BY f",
    "SELECT coalesce(100 * sum(price) / nullif(sum(n), 0), 0) AS x FROM t",
    "SELECT CASE WHEN n = 0 THEN 0 ELSE price / n END AS x FROM t",
    "SELECT avg(price) FILTER (WHERE n > 1) OVER (ORDER BY n) AS x FROM t",
    "SELECT price / n AS x FROM t UNION ALL SELECT bal / 7 FROM t",
    "SELECT price / 1e30 / n AS x FROM t",
    "SELECT stddev(price) AS x FROM t",
]


def ways_to_read(postgres, query):
    postgres.execute(f"{WALLETS}; CREATE VIEW v AS {query}; CREATE MATERIALIZED VIEW m AS {query}")
    return "src.v", "src.m", f"native('src', '{query}')"


@pytest.mark.parametrize("query", EXACT)
def test_a_column_that_is_not_plainly_a_quotient_keeps_every_digit(postgres, connect, query):
    tables, db = ways_to_read(postgres, query), connect(postgres.url)
    expected = postgres.execute("SELECT x FROM v ORDER BY x")
    for table in tables:
        result = db.sql(f"SELECT x FROM {table} ORDER BY x")
        assert result.types[0].startswith("DECIMAL")
        assert result.fetchall() == expected


@pytest.mark.parametrize("query", INEXACT)
def test_a_quotient_is_a_double(postgres, connect, query):
    tables, db = ways_to_read(postgres, query), connect(postgres.url)
    expected = postgres.execute("SELECT x::float8, x::float8 * x::float8 FROM v ORDER BY 1")
    for table in tables:
        result = db.sql(f"SELECT x, x * x FROM {table} ORDER BY x")
        assert (result.types, result.fetchall()) == (["DOUBLE", "DOUBLE"], expected)


def test_a_materialized_view_over_what_the_role_may_not_read(postgres, connect):
    ways_to_read(postgres, "SELECT price / n AS x FROM t")
    postgres.execute(f"""
        CREATE MATERIALIZED VIEW unfilled AS TABLE v WITH NO DATA;
        REVOKE ALL ON t FROM PUBLIC, {READER}""")
    db = connect(postgres.url)
    assert db.sql("FROM src.m ORDER BY x").fetchall() == postgres.execute("TABLE m ORDER BY x")
    assert len(db.sql("DESCRIBE src.unfilled").fetchall()) == 1


def test_a_view_is_not_run_to_find_its_types(postgres, connect):
    postgres.execute(f"{WALLETS}; CREATE VIEW v AS SELECT ratio(price, 0) AS x FROM t")
    assert connect(postgres.url).sql("DESCRIBE src.v").fetchall()[0][1] == "DECIMAL(38,9)"


def test_any_number_of_columns_and_arrays_learn_their_scales(postgres, connect):
    listed = ", ".join(f"bal + {n} AS c{n}" for n in range(12))
    postgres.execute(f"{WALLETS}; CREATE VIEW v AS SELECT {listed}, ARRAY[price / n] AS xs FROM t")
    rows = connect(postgres.url).sql("FROM src.v ORDER BY 1").fetchall()
    assert rows == postgres.execute("TABLE v ORDER BY 1")


@pytest.mark.parametrize("type", ["numeric", "numeric(65,30)"])
def test_a_tables_scale_follows_its_values_until_none_holds_them(postgres, connect, type):
    postgres.execute(
        f"CREATE TABLE t (x {type}); INSERT INTO t VALUES (9.5), (0.30000000000000004)"
    )
    db = connect(postgres.url)
    assert db.sql("DESCRIBE src.t").fetchall()[0][1] == "DECIMAL(38,20)"
    postgres.execute("INSERT INTO t VALUES (1e-25)")
    assert db.sql("FROM src.t ORDER BY x").fetchall() == postgres.execute("TABLE t ORDER BY x")
    postgres.execute("INSERT INTO t VALUES (1e20)")
    for session in db, db, connect(postgres.url):
        with pytest.raises(thalweg.DataError, match=r"types=\{'t.x': 'DOUBLE'\}"):
            session.sql("FROM src.t").fetchall()
    declared = connect(postgres.url, types={"numeric": "DOUBLE"})
    assert declared.sql("SELECT min(x), max(x) FROM src.t").fetchall() == [(1e-25, 1e20)]


def test_statistics_show_places_that_the_first_rows_lack(postgres, connect):
    postgres.execute("""
        CREATE TABLE t AS SELECT n::numeric AS x FROM generate_series(1, 2000) n;
        INSERT INTO t VALUES (1e-12); ANALYZE t""")
    assert connect(postgres.url).sql("DESCRIBE src.t").fetchall()[0][1] == "DECIMAL(38,20)"


def test_a_result_that_has_begun_is_not_started_again(postgres, connect, monkeypatch):
    monkeypatch.setattr(executor, "_STREAM_BYTES", 1)
    postgres.execute("""
        CREATE VIEW v AS SELECT CASE WHEN n < 100000 THEN n ELSE 1e-12 END AS x, repeat('a', 200),
            ARRAY[n] AS never_packed
        FROM generate_series(1, 100000) n""")
    db = connect(postgres.url)
    with pytest.raises(thalweg.DataError, match="Run the query again"):
        db.sql("FROM src.v").fetchall()
    rows = db.sql("FROM src.v").fetchall()
    assert (len(rows), min(rows)[0]) == (100_000, Decimal("1e-12"))


def test_numeric_as_a_key_spares_the_sizes_that_duckdb_has(postgres, connect):
    postgres.execute("CREATE TABLE t (a numeric, b numeric(65,30), c numeric(10,2))")
    result = connect(postgres.url, types={"numeric": "DOUBLE"}).sql("FROM src.t")
    assert result.types == ["DOUBLE", "DOUBLE", "DECIMAL(10,2)"]


@pytest.mark.parametrize("places", [12, 20])
def test_a_product_with_too_many_digits_names_the_option(postgres, connect, places):
    postgres.execute(f"CREATE TABLE t AS SELECT 2e9::numeric(38,{places}) AS x")
    with pytest.raises(thalweg.Error, match="types=") as raised:
        connect(postgres.url).sql("SELECT x * x FROM src.t").fetchall()
    assert str(raised.value).count("types=") == 1


@pytest.mark.parametrize(
    ("type", "value", "declared", "suggested"),
    [
        ("numeric", "0.30000000000000004", {"t.x": "DECIMAL(38,9)"}, "DECIMAL(38,20)"),
        ("numeric[]", "{1e-50}", {}, "DOUBLE[]"),
        ("int[]", "{{1,2},{3,4}}", {}, "INTEGER[][]"),
    ],
)
def test_the_suggested_type_reads_the_value(postgres, connect, type, value, declared, suggested):
    postgres.execute(f"CREATE TABLE t (x {type}); INSERT INTO t VALUES ('{value}')")
    with pytest.raises(thalweg.DataError, match=re.escape(f"{{'t.x': '{suggested}'}}")):
        connect(postgres.url, types=declared).sql("FROM src.t").fetchall()
    result = connect(postgres.url, types={"t.x": suggested}).sql("FROM src.t")
    assert (result.types, len(result.fetchall())) == ([suggested], 1)


@pytest.mark.parametrize("key", ["t.totl", "public.T.totl"])
def test_a_key_must_name_a_column_of_its_table(postgres, connect, key):
    postgres.execute("CREATE TABLE t (total int); CREATE TABLE other (n int)")
    db = connect(postgres.url, types={key: "DOUBLE", "later.x": "DOUBLE"})
    assert db.sql("FROM src.other").fetchall() == []
    with pytest.raises(thalweg.QueryError, match=rf"{key}.*no such column. It has total"):
        db.sql("FROM src.t")
