"""SQLite's catalog, indexes, transport and safety."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from functools import reduce

import pyarrow as pa
import pytest

import thalweg
from testbed.servers import SqliteDatabase
from tests.engines.fragments import engine_of, key_filter, run, scan_of, sent, statement
from thalweg.engines.interface import Request
from thalweg.engines.sql.driver.arrow_decoding import BATCH_BYTES
from thalweg.engines.sql.driver.lease import borrow
from thalweg.engines.sqlite import SqliteEngine
from thalweg.engines.sqlite.driver.connection import SqliteConnection
from thalweg.engines.sqlite.fetching.column_packing import PACKED_BYTES

ENDLESS = "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r)"


def fill(database, table, values, count):
    database.execute(f"{ENDLESS} INSERT INTO {table} SELECT {values} FROM r LIMIT {count}")


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    database = SqliteDatabase(tmp_path_factory.mktemp("people") / "people.sqlite")
    columns = "n INT, name TEXT, mail TEXT COLLATE NOCASE, u UUID, day DATE, pay DECIMAL(9,2)"
    database.execute(f"CREATE TABLE p (id INTEGER PRIMARY KEY, {columns}, kind INT)")
    uuid = "printf('%08x-0000-4000-8000-000000000000', i)"
    values = f"i, i, 'n' || i, 'M' || i, {uuid}, date('2000-01-01', i || ' days'), i / 4.0, i % 5"
    fill(database, "p", values, 9_000)
    for column in ("n", "name", "mail", "u", "day", "pay"):
        database.execute(f"CREATE INDEX p_{column} ON p ({column})")
    database.execute("ANALYZE")
    return database


def steps(engine, sql):
    with borrow(engine.pool, SqliteConnection.begin) as connection:
        return [row[3] for row in connection.rows(f"EXPLAIN QUERY PLAN {sql}")]


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("id = 5", 1),
        ("n IN (1, 2)", 2),
        ("n BETWEEN 10 AND 19", 10),
        ("n = 1 OR name = 'n7'", 2),
        ("name = 'n5'", 1),
        ("name >= 'n8998' AND name < 'n9'", 2),
        ("name LIKE 'n899%'", 11),
        ("mail IN ('M5', 'm6')", 1),
        ("u = '00000005-0000-4000-8000-000000000000'", 1),
        ("day = DATE '2000-01-05'", 1),
        ("pay > 1 AND pay <= 2", 4),
    ],
)
def test_an_exact_filter_uses_the_index(people, connect, condition, count):
    db, query = connect(people.url), f"SELECT kind FROM src.p WHERE {condition}"
    assert len(db.sql(query).fetchall()) == count
    [sql] = sent(db, query)
    assert not [step for step in steps(engine_of(db), sql) if step.startswith("SCAN t")]


@pytest.mark.parametrize("column", ["id", "n", "name", "mail", "u", "kind"])
def test_an_exact_join_uses_an_index(people, connect, column):
    db = connect(people.url)
    [sql] = sent(db, f"SELECT max(b.pay) FROM src.p a JOIN src.p b USING ({column}) WHERE a.id < 3")
    kinds = [step.split()[0] for step in steps(engine_of(db), sql)]
    assert [kind for kind in kinds if kind != "BLOOM"] == ["SEARCH", "SEARCH"]


@pytest.mark.parametrize(
    "keys",
    [
        {"n": [1, 2]},
        {"name": ["n1", "n2"]},
        {"mail": ["M1", "M2", "m3"]},
        {"u": [f"0000000{i}-0000-4000-8000-000000000000" for i in (1, 2)]},
        {"n": [1, 2], "kind": [1, 2]},
    ],
)
def test_a_key_filter_uses_the_index(people, keys):
    with closing(SqliteEngine("src", people.url)) as engine:
        scan, columns = scan_of(engine.table("p"))
        filter = key_filter(*map(columns.get, keys))
        request = (scan.replace(predicates=(filter,)), [columns["id"]])
        given = {filter.key_set: pa.table(keys)}
        assert sorted(run(engine, *request, keys=given)) == [(1,), (2,)]
        assert steps(engine, statement(engine, *request, keys=given))[0].startswith("SEARCH t0")


def test_an_analytic_query_is_sent_whole(people, connect):
    result = connect(people.url).sql(
        "SELECT year(day) y, sum(pay * n), avg(n), count(DISTINCT substring(name, 1, 2)),"
        " sum(CASE WHEN name LIKE '%7' THEN 1 ELSE 0 END)"
        " FROM src.p WHERE id < 4 GROUP BY y HAVING sum(n) > 2 ORDER BY 2 DESC LIMIT 3"
    )
    assert result.fetchall() == [(2000, Decimal("3.50"), 2.0, 3, 0)]
    assert result.stats.rows_moved == 1


def test_statistics_describe_the_whole_table(people):
    with closing(SqliteEngine("src", people.url)) as engine:
        table = engine.table("P")
    found = {field.name: field.statistics for field in table.fields}
    assert (table.rows, found["n"].distinct, found["kind"].distinct) == (9_000, 9_000, 5)
    assert 4_000 < found["n"].histogram[50] < 5_000


def test_only_enforced_keys_that_survive_the_copy_are_reported(sqlite):
    sqlite.execute(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT NOT NULL, b INT NOT NULL, c DATE UNIQUE,"
        " d INT, UNIQUE (a, b)); CREATE UNIQUE INDEX partial ON t (d) WHERE d > 0;"
        "CREATE UNIQUE INDEX computed ON t (b, lower(a))"
    )
    with closing(SqliteEngine("src", sqlite.url)) as engine:
        table = engine.table("t")
    assert set(table.keys) == {("id",), ("a", "b")}
    assert set(table.indexes) == {("id",), ("a", "b"), ("b",), ("c",)}
    assert [field.name for field in table.fields if not field.nullable] == ["id", "a"]


def test_odd_names_views_and_other_kinds_of_table(sqlite, connect):
    sqlite.execute(
        """CREATE TABLE "É ""t"" {0}" ("a'{b}?" INT, rowid TEXT, twice INT AS ("a'{b}?" * 2));"""
        """INSERT INTO "É ""t"" {0}" VALUES (2, 'x');"""
        """CREATE VIEW v AS SELECT count(*) AS n FROM "É ""t"" {0}";"""
        "CREATE TABLE bare (k TEXT PRIMARY KEY) WITHOUT ROWID; INSERT INTO bare VALUES ('k');"
        "CREATE VIRTUAL TABLE docs USING fts5(body); INSERT INTO docs VALUES ('red fox'), ('hen')"
    )
    db = connect(f"sqlite:///{sqlite.path}")
    found = db.sql('FROM src."É ""t"" {0}", src.main.V, src.bare, src.docs WHERE body = \'hen\'')
    assert found.fetchall() == [(2, "x", 4, 1, "k", "hen")]
    native = "native('src', 'SELECT body FROM docs WHERE docs MATCH ''fox''; ')"
    assert db.sql(f"FROM {native} JOIN src.docs USING (body)").fetchall() == [("red fox",)]


def test_a_sum_that_overflows_late_repeats_no_row(sqlite, connect):
    sqlite.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, x INT, y REAL)")
    fill(sqlite, "t", "i, iif(i > 900, 9223372036854775807, i), 1", 1_000)
    query = "SELECT id // 2, sum(x), max(y) FROM src.t GROUP BY 1 ORDER BY 1"
    rows = connect(sqlite.url).sql(query).fetchall()
    assert [row[0] for row in rows] == list(range(501))
    assert rows[499] == (499, 2**64 - 2, 1.0)


@pytest.mark.parametrize("depth", [5, 6, 7, 8, 30])
@pytest.mark.parametrize(
    ("start", "step", "expected"),
    [
        ("n", "(kind + {})", "1 + {}"),
        ("n", "CASE WHEN pay > 0 THEN {} ELSE kind END", "1"),
        ("n / 1", "(kind / n + {})", "1 + {}"),
    ],
)
def test_deep_expressions(people, connect, start, step, expected, depth):
    nested = reduce(lambda inner, _: step.format(inner), range(depth), start)
    query = f"SELECT sum({nested}) = {expected.format(depth)} FROM src.p WHERE id = 1"
    assert connect(people.url).sql(query).fetchall() == [(True,)]


def test_many_terms_and_values(people, connect):
    terms = " OR ".join(f"n + kind = {i}" for i in range(2, 1_200))
    values = ", ".join(map(str, range(5, 40_000)))
    rows = connect(people.url).sql(
        f"SELECT count(*) FROM src.p WHERE ({terms}) AND id IN ({values})"
    )
    assert rows.fetchall() == [(sum(2 <= i + i % 5 < 1_200 for i in range(5, 2_000)),)]


@pytest.mark.parametrize(("value", "count"), [("i", 150_000), ("hex(zeroblob(50000))", 400)])
def test_batches_are_bounded_and_hold_every_row(sqlite, value, count):
    sqlite.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, x TEXT)")
    fill(sqlite, "t", f"(i - 100) * (i % 2 * 1000000 + 1), {value}", count)
    with closing(SqliteEngine("src", sqlite.url)) as engine, closing(engine.snapshot(())) as query:
        scan, _ = scan_of(engine.table("t"))
        parts = query.fetch(Request(scan, scan.columns)).parts
        batches = [batch for part in parts for batch in part.batches()]
    assert len(batches) > 1
    assert max(batch.nbytes for batch in batches) < PACKED_BYTES + BATCH_BYTES
    ids = pa.Table.from_batches(batches)["c0"]
    assert len(ids) == len(ids.unique()) == count


def test_a_missing_file_is_never_created(tmp_path, connect):
    with pytest.raises(thalweg.SourceError, match=r"src: cannot open .*absent\.sqlite"):
        connect(str(tmp_path / "absent.sqlite")).sql("FROM src.t").fetchall()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "sql", ["DELETE FROM t RETURNING x", "SELECT 1); DELETE FROM t; SELECT (1"]
)
def test_a_native_query_cannot_write(sqlite, connect, sql):
    sqlite.execute("CREATE TABLE t (x INT); INSERT INTO t VALUES (1)")
    with pytest.raises(thalweg.Error):
        connect(sqlite.url).sql(f"FROM native('src', '{sql}')").fetchall()
    assert sqlite.execute("SELECT x FROM t") == [(1,)]


def test_changes_are_noticed(sqlite, tmp_path, connect):
    sqlite.execute("CREATE TABLE t (x INT); INSERT INTO t VALUES (1)")
    db = connect(sqlite.url)
    assert db.sql("FROM src.t").fetchall() == [(1,)]
    sqlite.execute("ALTER TABLE t ADD y TEXT DEFAULT 'y'")
    assert db.sql("FROM src.t").fetchall() == [(1, "y")]
    for text, put in (("a", shutil.move), ("b", shutil.copyfile)):
        other = SqliteDatabase(tmp_path / f"{text}.sqlite")
        other.execute(f"CREATE TABLE t ({text} TEXT); INSERT INTO t VALUES ('{text}')")
        put(other.path, sqlite.path)
        assert db.sql("FROM src.t").fetchall() == [(text,)]
    sqlite.execute("DROP TABLE t")
    with pytest.raises(thalweg.QueryError):
        db.sql("FROM src.t").fetchall()


def test_one_query_sees_one_snapshot(sqlite):
    sqlite.execute("PRAGMA journal_mode = WAL; CREATE TABLE t (x INT); INSERT INTO t VALUES (1)")
    with closing(SqliteEngine("src", sqlite.url)) as engine:
        scan, _ = scan_of(table := engine.table("t"))
        with closing(engine.snapshot([table])) as query:
            query.verify()
            sqlite.execute("UPDATE t SET x = 2")
            [batch] = query.fetch(Request(scan, scan.columns)).parts[0].batches()
        assert batch[0].to_pylist() == [1]
        assert run(engine, scan, scan.columns) == [(2,)]


def huge_view(columns):
    """A view `v` of 10^12 rows. SQLite 3.37 would try to compute one over ENDLESS whole."""
    return f"""
        CREATE TABLE n AS {ENDLESS} SELECT i FROM r LIMIT 1000;
        CREATE VIEW v AS SELECT {columns} FROM (SELECT a.i + 0 AS i FROM n a, n b, n c, n d)"""


def test_a_half_read_result_leaves_no_lock(sqlite, connect):
    row = "i / 2.0 AS x, hex(zeroblob(5000)) AS padding"
    sqlite.execute(f"CREATE TABLE t (x INT); {huge_view(row)}")
    with connect(sqlite.url).sql("FROM src.v") as result:
        assert result.fetchone()[0] == 0.5
    assert sqlite.execute("INSERT INTO t VALUES (1); SELECT x FROM t") == [(1,)]


def test_cancelling_stops_a_statement(sqlite, connect):
    sqlite.execute(huge_view("i"))
    db = connect(sqlite.url)
    assert db.sql("FROM src.v LIMIT 1").fetchall() == [(1,)]
    threading.Timer(0.3, db.cancel).start()
    with pytest.raises(thalweg.Cancelled):
        db.sql("SELECT max(i) FROM src.v").fetchall()
    assert db.sql("FROM src.v LIMIT 1").fetchall() == [(1,)]


def test_a_locked_file_is_waited_for_and_then_reported(sqlite, connect):
    sqlite.execute("CREATE TABLE t (x INT)")
    db = connect(sqlite.url, connect_timeout=0.2)
    with closing(sqlite.connect()) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        with pytest.raises(thalweg.SourceError, match="locked"):
            db.sql("FROM src.t").fetchall()
    assert db.sql("FROM src.t").fetchall() == []


def test_eight_threads_share_a_session(people, connect):
    db = connect(people.url)
    with ThreadPoolExecutor(8) as threads:
        query = "SELECT name FROM src.p WHERE n = {}".format
        found = threads.map(lambda n: db.sql(query(n)).fetchall(), range(1, 41))
        assert list(found) == [[(f"n{n}",)] for n in range(1, 41)]
