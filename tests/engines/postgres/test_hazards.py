"""Where the server's own answer would differ from DuckDB's, though each function agrees."""

from datetime import datetime, timedelta

import pytest

import thalweg
from testbed.databases import blind_collation


@pytest.mark.parametrize(
    "query",
    [
        "SELECT g FROM src.t GROUP BY g HAVING sum(x) > 6",
        "SELECT g FROM src.t GROUP BY g HAVING max(x) < 6",
        "SELECT g FROM src.t GROUP BY g ORDER BY sum(x) LIMIT 1",
        "SELECT count(*) FILTER (x > 2) FROM src.t",
        "SELECT sum(CASE WHEN x > 2 THEN 1 ELSE 0 END) FROM src.t",
        "SELECT sum(least(x, 3)) FROM src.t",
    ],
)
def test_nan_is_no_large_number_in_an_aggregate(postgres, connect, query):
    postgres.execute(
        "CREATE TABLE t (g int, x numeric(5,2)); INSERT INTO t VALUES (1, 'NaN'), (1, 1), (2, 5)"
    )
    with pytest.raises(thalweg.DataError, match=r"x of src\.t holds 'NaN'"):
        connect(postgres.url).sql(query).fetchall()


@pytest.mark.parametrize("type", ["citext", "text COLLATE blind"])
@pytest.mark.parametrize(
    "count", ["count(*) FROM b GROUP BY v", "count(*) OVER (PARTITION BY v) FROM b"]
)
def test_an_exact_filter_does_not_split_a_views_group(postgres, connect, type, count):
    postgres.execute(f"""
        CREATE EXTENSION citext; {blind_collation("blind")};
        CREATE TABLE b (v {type}); INSERT INTO b VALUES ('a'), ('A'), ('b');
        CREATE VIEW t AS SELECT v, {count}""")
    if postgres.execute("SELECT count(DISTINCT v) FROM b") == [(3,)]:
        pytest.skip("this server was built without ICU")
    db = connect(postgres.url)
    for table in "src.t", f"native('src', 'SELECT v, {count}')":
        assert db.sql(f"FROM {table} WHERE v = 'a'").fetchall() == [("a", 2)]


@pytest.mark.parametrize("divisor", ["y", "nullif(y, 0)", "'-inf'::DOUBLE"])
def test_a_division_by_infinity_is_no_underflow(postgres, connect, divisor):
    postgres.execute("CREATE TABLE t AS SELECT 2::float4 AS x, '-inf'::float4 AS y")
    query = f"SELECT count(*) FROM src.t WHERE x::DOUBLE / {divisor} = 0"
    assert connect(postgres.url).sql(query).fetchall() == [(1,)]


@pytest.mark.parametrize("microseconds", [-1, 5_400_000_000, -5_400_000_001, 10**16 + 999_999])
def test_a_long_interval_is_sent_exact(postgres, connect, microseconds):
    start = datetime(2024, 1, 1)
    end = start + timedelta(microseconds=microseconds)
    postgres.execute(f"CREATE TABLE t AS SELECT '{start}'::timestamp a, '{end}'::timestamp b")
    query = f"SELECT count(*) FROM src.t WHERE a + INTERVAL '{microseconds} microseconds' = b"
    assert connect(postgres.url).sql(query).fetchall() == [(1,)]


def test_a_collation_that_the_role_cannot_name(postgres, connect):
    postgres.execute(f"""
        CREATE SCHEMA hidden; REVOKE ALL ON SCHEMA hidden FROM reader;
        {blind_collation("hidden.blind")};
        CREATE TABLE t (v text COLLATE hidden.blind UNIQUE); INSERT INTO t VALUES ('a');
        CREATE TABLE u AS VALUES ('a'), ('A')""")
    result = connect(postgres.url).sql("FROM src.t JOIN src.u ON v = column1")
    assert result.fetchall() == [("a", "a")]


def test_a_declared_column_can_be_tried(postgres, connect):
    postgres.execute("CREATE TABLE t AS SELECT '2024-01-02'::text AS day, true AS flag")
    db = connect(postgres.url, types={"t.day": "DATE", "t.flag": "INTEGER"})
    assert db.sql("SELECT TRY(year(day) // flag) FROM src.t").fetchall() == [(2024,)]


def test_columns_that_differ_only_in_case_are_told_apart(postgres, connect):
    postgres.execute('CREATE TABLE t ("Id" int PRIMARY KEY, id int); INSERT INTO t VALUES (1, 2)')
    result = connect(postgres.url).sql('FROM src.t WHERE "Id" = 1 AND id_1 = 2')
    assert (result.columns, result.fetchall()) == (["Id", "id_1"], [(1, 2)])
