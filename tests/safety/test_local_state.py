"""A query sees one state of the local tables and files, and a statement runs once or not at all."""

import os
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import duckdb
import pyarrow as pa
import pytest

import thalweg
from tests.safety.waiting import PATIENCE
from thalweg import dbapi
from thalweg.extend import CostModel

ENDLESS = "SELECT sum(hash(range)) % 7 FROM range(1_000_000_000_000)"


@pytest.fixture(params=["memory", "file"])
def db(request, sqlite, connect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sqlite.load("t", pa.table({"id": range(20_000)}), primary_key=["id"])
    stored = {"database": "local.duckdb"} if request.param == "file" else {}
    session = connect({"db": sqlite}, **stored)
    session.sql("CREATE TABLE q AS SELECT range AS id FROM range(3)")
    return session


@pytest.mark.parametrize("change", ["DELETE FROM q", "UPDATE q SET id = 9", "DROP TABLE q"])
@pytest.mark.parametrize("sql", ["FROM q", "SELECT id FROM q JOIN db.t USING (id)"])
@pytest.mark.parametrize("read", [list, thalweg.Result.fetchall, thalweg.Result.to_reader])
def test_a_result_is_of_when_it_was_asked_for(db, sql, change, read):
    result = db.sql(sql)
    db.sql(change)
    rows = read(result)
    if not isinstance(rows, list):
        rows = [tuple(row.values()) for row in rows.read_all().to_pylist()]
    assert sorted(rows) == [(0,), (1,), (2,)]


@pytest.mark.parametrize("sql", ["FROM f", "SELECT id FROM f LEFT JOIN db.t USING (id)"])
def test_a_result_keeps_the_frame_that_it_was_asked_of(db, sql):
    results = []
    for value in range(3):
        db.attach("f", pa.table({"id": [value]}))
        results.append(db.sql(sql))
    db.detach("f")
    assert [result.fetchall() for result in results] == [[(0,)], [(1,)], [(2,)]]


def test_a_result_keeps_its_time_zone(db):
    db.sql("SET TimeZone = 'UTC'")
    result = db.sql("SELECT hour(to_timestamp(id)) FROM q WHERE id = 0")
    db.sql("SET TimeZone = 'Asia/Tokyo'")
    assert result.fetchall() == [(0,)]


def test_a_table_read_twice_beside_a_database_is_in_one_state(db):
    def move(id: int) -> int:
        with ThreadPoolExecutor() as threads:
            threads.submit(db.sql, "UPDATE q SET id = id + 100").result()
        return id

    db.create_function("move", move, side_effects=True)
    keys = "SELECT move(id) AS id FROM (SELECT min(id) AS id FROM q)"
    sql = f"SELECT id, (SELECT min(id) FROM q) FROM ({keys}) JOIN db.t USING (id)"
    result = db.sql(sql)
    assert result.fetchall() == [(0, 0)]
    assert result.stats.rows_moved == 2  # so the keys were found first, by a statement of their own


def test_a_table_replaced_during_planning_is_planned_again(sqlite, connect):
    sqlite.load("t", pa.table({"id": [1]}), primary_key=["id"])
    replaced = []

    class Meddling(CostModel):
        def scan(self, scan):
            if not replaced:
                replaced.append(True)
                with ThreadPoolExecutor() as threads:
                    twice = "CREATE OR REPLACE TABLE k AS FROM (VALUES (1::BIGINT), (1)) v(id)"
                    threads.submit(db.sql, twice).result()
            return super().scan(scan)

    sql = "SELECT DISTINCT k.id FROM k LEFT JOIN db.t ON t.id = k.id"  # a key makes DISTINCT idle
    db = connect({"db": sqlite}, cost_model=Meddling)
    db.sql("CREATE TABLE k (id BIGINT PRIMARY KEY); INSERT INTO k VALUES (1)")
    assert db.sql(sql).fetchall() == [(1,)]
    assert replaced


def test_pep_249_cursors_do_not_see_later_writes(db):
    connection = dbapi.connect(db)
    reader = connection.cursor().execute("FROM q")
    connection.cursor().execute("DELETE FROM q")
    assert len(reader.fetchall()) == 3


@pytest.mark.parametrize("write", ["DELETE FROM q", "DROP TABLE q; SELECT 1"])
def test_a_rollback_that_cannot_undo_says_so(db, write):
    connection = dbapi.connect(db)
    connection.cursor().execute("FROM q")
    connection.rollback()
    connection.cursor().execute("INSERT INTO q VALUES (3)")
    connection.commit()
    connection.rollback()
    connection.cursor().execute(write)
    with pytest.raises(dbapi.NotSupportedError, match="cannot be undone"):
        connection.rollback()


@pytest.mark.parametrize("timeout", [None, 0.1])
def test_a_write_that_waits_its_turn_is_stopped(db, timeout):
    begun, sent = Event(), Event()
    db.create_function("begun", lambda n: begun.set() or n, ["BIGINT"], "BIGINT")

    class Watched(dict):
        def items(self):
            sent.set()
            return super().items()

    with ThreadPoolExecutor() as threads:
        slow = f"INSERT INTO q {ENDLESS} WHERE if(range = 0, begun(range), 0) = 0"
        inserting = threads.submit(db.sql, slow)
        assert begun.wait(PATIENCE)
        deleting = threads.submit(db.sql, "DELETE FROM q", Watched(), timeout=timeout)
        assert sent.wait(PATIENCE)
        if timeout:
            assert "timeout of 0.1" in str(deleting.exception(PATIENCE))
        db.cancel()
        assert isinstance(inserting.exception(PATIENCE), thalweg.Cancelled)
        assert isinstance(deleting.exception(PATIENCE), thalweg.Cancelled)
    assert len(db.sql("FROM q").fetchall()) == 3


def test_cancel_stops_the_rest_of_a_script_or_a_batch(db):
    results = db.results("SELECT 1; DELETE FROM q")
    next(results).fetchall()
    db.cancel()
    with pytest.raises(thalweg.Cancelled):
        next(results)

    def rows():
        yield [0]
        db.cancel()
        yield [1]

    with pytest.raises(dbapi.OperationalError, match="cancelled"):
        dbapi.connect(db).cursor().executemany("DELETE FROM q WHERE id = ?", rows())
    assert sorted(db.sql("FROM q")) == [(1,), (2,)]


def test_a_write_that_is_done_is_not_reported_as_cancelled(db):
    result = db.sql("DELETE FROM q")
    db.cancel()
    assert result.fetchall() == [(3,)]


@pytest.mark.parametrize("rest", ["", "FROM db.t WHERE id = 1"])
@pytest.mark.parametrize(
    "read",
    [
        lambda result: result.fetchone()[0],
        lambda result: result.fetchall()[0][0],
        lambda result: result.to_arrow()[0][0].as_py(),
        lambda result: result.write("n.csv") and duckdb.read_csv("n.csv").fetchall()[0][0],
    ],
)
def test_a_sequence_advances_once(db, rest, read):
    db.sql("CREATE SEQUENCE s START 7; CREATE MACRO drawn() AS nextval('s')")
    db.explain(f"SELECT nextval('s') AS n {rest}")
    assert read(db.sql(f"SELECT nextval('s') AS n {rest}")) == 7
    assert read(db.sql(f"SELECT drawn() AS n {rest}")) == 8


def test_a_sequence_keeps_its_place_in_the_file(tmp_path):
    for expected in 1, 2:
        with thalweg.connect(database=tmp_path / "kept.duckdb") as db:
            drawn = db.sql("CREATE SEQUENCE IF NOT EXISTS s; SELECT nextval('s')")
            assert drawn.fetchone() == (expected,)


def save(name, select):
    duckdb.sql(f"COPY ({select}) TO 'new-{name}'")
    os.replace(f"new-{name}", name)


@pytest.mark.parametrize("name", ["f.csv", "f.parquet", "f.json"])
@pytest.mark.parametrize("sql", ["FROM f", "FROM '{}'", "SELECT f.* FROM f, db.t WHERE id = 1"])
@pytest.mark.parametrize("read", [list, thalweg.Result.fetchall])
def test_a_replaced_file_never_gives_values_under_other_names(db, name, sql, read):
    save(name, "SELECT 1 AS a, 2 AS b")
    db.attach("f", name)
    result = db.sql(sql.format(name))
    save(name, "SELECT 20 AS b, 10 AS a")
    with pytest.raises(thalweg.SourceError, match="Run the query again"):
        read(result)
    assert db.sql(sql.format(name)).to_arrow().to_pylist() == [{"b": 20, "a": 10}]


def test_a_file_replaced_under_a_write_leaves_the_table_alone(db):
    save("f.csv", "SELECT 1 AS a")
    db.create_function("meddle", lambda n: save("f.csv", "SELECT 2 b") or n, ["BIGINT"], "BIGINT")
    db.attach("f", "f.csv")
    with pytest.raises(thalweg.SourceError, match="f changed while it was read"):
        db.sql("INSERT INTO q SELECT meddle(a) FROM f")
    assert len(db.sql("FROM q").fetchall()) == 3


def test_a_log_that_grows_while_it_is_read_is_no_error(db):
    def append(value: int) -> int:
        with open("log.csv", "a") as log:
            log.write("5\n")
        return value

    save("log.csv", "SELECT 1 AS a")
    db.create_function("append", append)
    assert db.sql("SELECT append(min(a)) FROM 'log.csv'").fetchall() == [(1,)]


def test_a_database_file_can_be_attached_again_under_an_open_result(db):
    with duckdb.connect("other.duckdb") as other:
        other.execute("CREATE TABLE o AS SELECT 1")
    db.attach("other", "other.duckdb")
    unread = db.sql("FROM other.o")
    db.attach("other", "other.duckdb")
    assert db.sql("FROM other.o").fetchall() == [(1,)]
    with pytest.raises(thalweg.Cancelled, match="other was detached or replaced"):
        unread.fetchall()
