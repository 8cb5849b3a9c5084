"""Rare parts of DuckDB's language, over tables in the sources."""

import sqlite3
from contextlib import closing

import duckdb
import pyarrow as pa
import pytest

import thalweg


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT rowid, * FROM {t}",
        "SELECT a FROM {t} WHERE rowid IN (SELECT max(rowid) FROM {t} GROUP BY a)",
        "SELECT t.rowid, u.rowid, t.s FROM {t} t FULL JOIN {u} u ON t.rowid = u.rowid + 1",
        "SELECT (SELECT max(rowid) FROM {u} u WHERE u.id <= t.id) FROM {t} t",
        "SELECT t.id, u.id FROM {t} t FULL JOIN {u} u ON t.a + u.id IN (SELECT id FROM {t})",
        "FROM ({t} t FULL JOIN {u} USING (id)) x FULL JOIN {u} u"
        " ON EXISTS (FROM {t} WHERE id = x.id AND a = u.a) SELECT x.id, u.id",
        "SELECT t.id, u.id FROM {t} t ASOF JOIN {u} u ON t.id + (SELECT min(id) FROM {u}) > u.id",
        "SELECT t.id, u.id FROM {t} t ASOF LEFT JOIN {u} u ON t.id >= u.id AND t.a > (SELECT 0)",
        "SELECT t.id, u.x FROM {t} t POSITIONAL JOIN (SELECT t.id + id AS x FROM {u}) u",
        "SELECT t.id, u.id FROM {t} t JOIN {u} u NEAREST 2 BY DISTANCE abs(t.a - u.id * 1.1)",
        "SELECT t.id, u.id FROM {t} t LEFT JOIN {u} u EXACT NEAREST BY SIMILARITY t.a + u.id",
        "FROM (SELECT a FROM {t}) t JOIN BY (TYPE mark) {u} USING (a)",
        "SELECT t.id, u.s FROM {t} t JOIN BY (TYPE single) {u} u ON t.id = u.id",
        "SELECT id FROM query_table(['{t}', '{u}'])",
        "SELECT id FROM query('FROM {t} WHERE s = ''a'';')",
        "FROM histogram({t}, a, bin_count := 2)",
    ],
)
def test_same_rows(agrees, sql):
    agrees(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "(SELECT s FROM {t} ORDER BY id LIMIT 4) ORDER BY a DESC, -id",
        "((WITH c AS (FROM {t}) SELECT s FROM c ORDER BY id LIMIT 80%) ORDER BY f, id LIMIT 3)"
        " ORDER BY tz DESC",
        "SELECT s FROM {t} ORDER BY rowid DESC",
    ],
)
def test_same_order(agrees, sql):
    agrees(sql, ordered=True)


@pytest.fixture
def db(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "app.sqlite")) as connection:
        connection.executescript(
            "CREATE TABLE t (a INTEGER, s TEXT); CREATE INDEX by_a ON t (a);"
            "INSERT INTO t VALUES (30, 'x'), (10, 'y'), (20, 'z');"
            "CREATE TABLE own (rowid TEXT); INSERT INTO own VALUES ('mine');"
        )
    with thalweg.connect({"app": path, "frame": pa.table({"a": [20, 30]})}) as session:
        yield session


def test_rowid_follows_the_table_and_not_an_index(db):
    rows = db.sql("SELECT rowid, a FROM t WHERE a > 10 ORDER BY a").fetchall()
    assert rows == [(2, 20), (0, 30)]


def test_a_column_named_rowid_comes_first(db):
    assert db.sql("SELECT rowid FROM own").fetchall() == [("mine",)]


def test_rowid_of_a_frame_and_through_views(db):
    db.sql("CREATE VIEW numbered AS SELECT rowid AS n, a FROM app.t")
    db.sql("CREATE VIEW places AS SELECT rowid AS place, a FROM frame")
    assert db.sql("FROM places").fetchall() == [(0, 20), (1, 30)]
    rows = db.sql("SELECT n, place FROM numbered JOIN places USING (a) ORDER BY n").fetchall()
    assert rows == [(0, 1), (2, 0)]
    db.sql("CREATE TABLE kept AS FROM places")
    assert db.sql("SELECT sum(place) FROM kept").fetchall() == [(1,)]


def test_a_view_with_rowid_never_passes_for_empty(db):
    db.sql("CREATE VIEW numbered AS SELECT rowid AS n FROM app.t")
    with pytest.raises(thalweg.Error, match="can only be read"):
        db.sql("FROM query_table('num' || 'bered')").fetchall()


def test_only_a_table_whose_rowid_is_read_is_fetched_whole(db):
    sql = "SELECT rowid FROM frame WHERE a IN (SELECT a FROM t WHERE s = 'x')"
    result = db.sql(sql)
    assert result.fetchall() == [(1,)]
    assert result.stats.rows_moved == 1


def test_virtual_columns_of_a_file(db, tmp_path):
    db.sql(f"COPY (FROM frame) TO '{(path := tmp_path / 'f.parquet')}'")
    sql = f"SELECT filename, file_row_number, f.* FROM '{path}' f JOIN t USING (a) WHERE s = 'x'"
    assert db.sql(sql).fetchall() == [(str(path), 1, 30)]


def test_a_macro_takes_a_database_table_through_a_cte(db):
    db.sql("CREATE MACRO total(source) AS TABLE SELECT sum(a) FROM query_table(source)")
    assert db.sql("WITH c AS (FROM t) FROM total(c)").fetchall() == [(60,)]


NAMING_MACROS = [
    "packed(x, k := 1) AS to_json(struct_pack(n := ')' || k, x))",
    "named(x) AS alias(x)",
    "renamed(x) AS named(x)",
    "labelled(x, k := '=') AS alias(x + 1) || k || x",
    "gathered(x) AS list(struct_pack(x))",
    "nested(x) AS (SELECT packed(x))",
    "spread(x) AS unnest([struct_pack(x)])",
    "as_rows(x) AS TABLE SELECT struct_pack(x)",
    "own(x) AS (SELECT list(struct_pack(i, n := x, p := packed(i))) FROM range(2) r(i))",
]


@pytest.mark.parametrize(
    "select",
    [
        "packed(x := t.A), packed(a, k := a + 1), main.packed(#1), a.packed()",
        "a AS z, packed(z), labelled(z)",
        "a AS z, struct_pack(z), alias(z)",
        "labelled(a, k := ':') AS z, labelled(7), labelled(COLUMNS('^a$'))",
        "(SELECT labelled(a)), list_transform([a], lambda v: labelled(v) || packed(v))",
        "own(a)",
    ],
)
def test_a_macro_names_what_duckdb_names(db, select):
    with duckdb.connect() as reference:
        reference.sql("CREATE TABLE t AS SELECT 10::BIGINT AS a")
        for macro in NAMING_MACROS:
            db.sql(f"CREATE MACRO {macro}")
            reference.sql(f"CREATE MACRO {macro}")
        sql = f"SELECT {select} FROM t WHERE a = 10"
        assert db.sql(sql).fetchall() == reference.sql(sql).fetchall()


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT gathered(a) FROM t",
        "SELECT nested(a) FROM t",
        "SELECT spread(a) FROM t",
        "SELECT packed(sum(a)) FROM t",
        "SELECT packed(x := sum(a)) FROM t",
        "SELECT renamed(a) AS z FROM t",
        "SELECT labelled(a + 1) FROM t",
        "SELECT labelled(1 + 1) FROM t",
        "SELECT a + 1 AS z, labelled(z) FROM t",
        "FROM t, as_rows(a)",
    ],
)
def test_a_macro_that_would_see_another_name_is_refused(db, sql):
    for macro in NAMING_MACROS:
        db.sql(f"CREATE MACRO {macro}")
    with pytest.raises(thalweg.QueryError, match=r"write struct_pack\(name := x\)"):
        db.sql(sql).fetchall()


def test_a_macro_sees_the_names_of_its_columns(db):
    db.sql("CREATE MACRO packed(x, k) AS struct_pack(n := abs(k), x)")
    db.sql("CREATE MACRO as_json(x) AS to_json(packed(x, -1))")
    found = db.sql("SELECT packed(t.a, -a), as_json(a) FROM t WHERE a = 10").fetchall()
    assert found == [({"n": 10, "a": 10}, '{"n":1,"a":10}')]
