"""What sessions share, and what each has for itself."""

import gc
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import thalweg
from tests.safety.waiting import PATIENCE, eventually

ENDLESS = "SELECT sum(hash(range)) FROM range(1e12::BIGINT)"


@pytest.fixture(params=["memory", "file"])
def db(request, shop_sources, tmp_path):
    database = tmp_path / "kept.duckdb" if request.param == "file" else None
    with thalweg.connect(shop_sources, time_zone="UTC", database=database) as session:
        yield session


def rows(session, sql):
    return session.sql(sql).fetchall()


def test_sources_tables_views_macros_and_functions_are_shared(db, tmp_path):
    other = db.session()
    other.sql("CREATE TABLE kept AS SELECT 2 AS id; CREATE MACRO twice(n) AS 2 * n")
    other.sql("CREATE VIEW noted AS SELECT id, note FROM orders JOIN kept USING (id)")
    other.attach("again", tmp_path / "people.csv")
    other.create_function("shout", lambda text: text.upper(), ["VARCHAR"], "VARCHAR")
    other.close()
    query = "SELECT twice(id), shout(note), name FROM noted JOIN again USING (id)"
    assert rows(db, query) == [(4, "NOTE 2", "Grace")]


def test_temporary_objects_are_a_sessions_own(db):
    first, second = db.session(), db.session()
    for number, session in enumerate((first, second), 1):
        session.sql(f"""
            CREATE TEMP TABLE mine AS SELECT {number} AS id;
            CREATE TEMP MACRO who() AS {number};
            CREATE TEMP VIEW noted AS SELECT note FROM shop.orders JOIN mine USING (id)""")
    assert rows(first, "SELECT *, who() FROM noted") == [("note 1", 1)]
    assert rows(second, "SELECT *, who() FROM noted") == [("note 2", 2)]
    for table in "mine", "mine JOIN shop.orders USING (id)":
        assert rows(first, f"SELECT current_schema(), current_schema FROM {table}") == [
            ("main",) * 2
        ]
    assert {"mine", "noted"} <= set(first.tables())
    assert {"mine", "noted"}.isdisjoint(db.tables())
    for sql in "FROM mine", "FROM noted", "SELECT who()", "DELETE FROM mine":
        with pytest.raises(thalweg.QueryError):
            db.sql(sql)


@pytest.mark.parametrize("name", ["t", "main.t", "temp.t", "temp.main.t"])
def test_a_temporary_table_hides_a_later_shared_one(db, name):
    other = db.session()
    other.sql("CREATE TEMP TABLE t AS SELECT 1 AS id")
    db.sql("CREATE TABLE t AS SELECT 2 AS id, 'x' AS more")
    other.sql(f"UPDATE {name} SET id = id + 2 WHERE id IN (SELECT id FROM shop.orders)")
    assert rows(other, f"FROM {name}") == [(3,)]
    assert rows(other, f"SELECT note FROM {name} JOIN shop.orders USING (id)") == [("note 3",)]
    assert rows(db, "FROM t") == [(2, "x")]


def test_a_shared_view_reads_the_temporary_table_of_whoever_asks(db):
    other = db.session()
    other.sql("CREATE TEMP TABLE t AS SELECT 1 AS id")
    db.sql("CREATE TABLE t AS SELECT 2 AS id; CREATE VIEW v AS SELECT id + 10 FROM t")
    assert (rows(other, "FROM v"), rows(db, "FROM v")) == ([(11,)], [(12,)])


def test_a_shared_view_never_shows_another_sessions_temporary_table(db):
    other = db.session()
    other.sql("CREATE TEMP TABLE t AS SELECT 1 AS id")
    db.sql("CREATE TABLE t AS SELECT 2 AS id")
    other.sql("CREATE VIEW v AS SELECT id + 10 FROM t; CREATE TEMP VIEW w AS SELECT -id FROM t")
    assert (rows(other, "FROM v, w"), rows(db, "FROM v")) == ([(11, -1)], [(12,)])


def test_temporary_tables_go_when_their_session_is_closed_or_dropped(db):
    count = "SELECT count(*) FROM duckdb_tables() WHERE table_name = 'mine'"
    closed, dropped = db.session(), db.session()
    closed.sql("CREATE TEMP TABLE mine (a INT)")
    dropped.sql("CREATE TEMP TABLE mine (a INT)")
    closed.close()
    assert rows(db, count) == [(1,)]
    del dropped
    gc.collect()
    db.sql("CREATE TEMP TABLE another (a INT)")
    assert rows(db, count) == [(0,)]


def test_an_engine_that_cannot_change_its_zone_is_opened_for_each(db, monkeypatch):
    monkeypatch.setattr(type(db.catalog.engines["shop"]), "in_time_zone", lambda *_: None)
    first, second = db.session(time_zone="Asia/Tokyo"), db.session(time_zone="Asia/Tokyo")
    assert rows(first, "SELECT count(*) FROM shop.orders") == [(5000,)]
    assert first.catalog.engines["shop"] is second.catalog.engines["shop"]
    assert first.catalog.engines["shop"].options.time_zone == "Asia/Tokyo"
    assert first.catalog.engines["shop"].pool is not db.catalog.engines["shop"].pool


def test_options_are_inherited_unless_given(db):
    tokyo = db.session(time_zone="asia/tokyo", pushdown="none")
    hour = "SELECT hour(TIMESTAMPTZ '2024-01-01 00:00:00+00') FROM shop.orders WHERE id = 1"
    assert [rows(session, hour) for session in (db, tokyo, tokyo.session())] == [
        [(0,)],
        [(9,)],
        [(9,)],
    ]
    assert rows(tokyo, "SHOW TimeZone") == [("Asia/Tokyo",)]
    pushed, fetched = db.sql(hour), tokyo.sql(hour)
    assert pushed.fetchall() and fetched.fetchall()
    assert pushed.stats.rows_moved < fetched.stats.rows_moved
    with pytest.raises(thalweg.Error, match="All sessions share threads"):
        db.session(threads=1)
    with pytest.raises(thalweg.QueryError):
        db.session(time_zone="Europe/Atlantis")


def test_a_plan_ends_with_its_time_zone(db):
    plan = db.explain("FROM shop.orders")
    db.set("time_zone", "Asia/Tokyo")
    with pytest.raises(thalweg.Error, match="time zone has changed"):
        plan.run()


def test_cancel_stops_only_its_own_session(db):
    other = db.session()
    kept = db.sql("FROM shop.orders")
    with ThreadPoolExecutor() as threads:
        busy = threads.submit(other.sql(ENDLESS).fetchall)
        other.cancel()
        assert isinstance(busy.exception(PATIENCE), thalweg.Cancelled)
    assert len(kept.fetchall()) == 5000
    assert rows(other, "SELECT 1") == [(1,)]


def test_only_the_first_session_closes_the_others(db):
    parent = db.session()
    child = parent.session()
    parent.close()
    assert rows(child, "SELECT count(*) FROM shop.orders") == [(5000,)]
    with ThreadPoolExecutor() as threads:
        busy = threads.submit(child.sql(ENDLESS).fetchall)
        eventually(busy.running)
        db.close()
        assert isinstance(busy.exception(PATIENCE), thalweg.Cancelled)
    for call in child.session, db.session, child.tables:
        with pytest.raises(thalweg.Cancelled, match="closed"):
            call()


def test_a_forked_child_keeps_each_sessions_zone_and_views(shop_sources):
    with thalweg.connect(shop_sources, time_zone="UTC") as db:
        tokyo = db.session(time_zone="Asia/Tokyo")
        tokyo.sql("CREATE TEMP VIEW one AS SELECT id FROM shop.orders WHERE id = 1")
        tokyo.sql("CREATE TABLE kept (a INT); BEGIN; INSERT INTO kept VALUES (1)")
        context = multiprocessing.get_context("fork")
        answers = context.SimpleQueue()

        def work():
            tokyo.sql("CREATE TABLE made AS FROM one")
            answers.put((rows(tokyo, "SHOW TimeZone"), rows(db, "FROM made"), tokyo.in_transaction))
            db.close()

        child = context.Process(target=work)
        child.start()
        child.join(PATIENCE)
        assert child.exitcode == 0
        assert answers.get() == ([("Asia/Tokyo",)], [(1,)], False)
        tokyo.sql("COMMIT")
        assert rows(db, "FROM kept") == [(1,)]


class TestStoredViews:
    @pytest.fixture
    def reopen(self, shop_sources, tmp_path):
        return lambda: thalweg.connect(shop_sources, database=tmp_path / "kept.duckdb")

    def test_they_come_back_unless_temporary_or_dropped(self, reopen, tmp_path):
        (tmp_path / "titled.csv").write_text("A report\n\nid,n\n1,5\n2,6\n")
        with reopen() as db:
            db.sql(f"""
                CREATE VIEW joined (key) AS SELECT id, note FROM orders JOIN people USING (id);
                CREATE VIEW "On top" AS SELECT max(key) FROM joined;
                CREATE VIEW by_path AS SELECT sum(n) FROM '{tmp_path}/titled.csv';
                CREATE VIEW raw AS FROM native('shop', 'SELECT 7 AS n');
                CREATE TEMP VIEW brief AS SELECT 1;
                CREATE VIEW dropped AS SELECT 1; DROP VIEW dropped""")
            with pytest.raises(thalweg.QueryError):
                db.sql("CREATE VIEW wrong AS SELECT nothing FROM people")
        with reopen() as db:
            assert db.tables() == ['"On top"', "by_path", "joined", "people", "raw", "shop.orders"]
            assert rows(db, 'FROM "On top", by_path, raw') == [(2, 11, 7)]
            assert rows(db, "FROM main.by_path") == [(11,)]
            with pytest.raises(thalweg.QueryError, match="already exists"):
                db.sql("CREATE VIEW joined AS SELECT 1")
            db.sql("CREATE OR REPLACE VIEW joined AS SELECT 9 AS key")
        with reopen() as db:
            assert rows(db, 'FROM "On top"') == [(9,)]

    def test_duckdb_reads_ours_and_we_read_duckdbs(self, reopen, tmp_path):
        with reopen() as db:
            db.sql("CREATE TABLE t AS SELECT 1 AS a; CREATE VIEW ours AS SELECT a + 1 AS b FROM t")
        with duckdb.connect(tmp_path / "kept.duckdb") as plain:
            plain.execute("CREATE VIEW theirs AS SELECT b * 2 FROM ours")
            assert plain.execute("FROM theirs").fetchall() == [(4,)]
        with reopen() as db:
            assert rows(db, "FROM theirs, shop.orders SELECT min(#1)") == [(4,)]

    def test_one_whose_source_is_missing_fails_only_when_read(self, reopen, tmp_path):
        with reopen() as db:
            db.sql("CREATE VIEW v AS FROM shop.orders")
        with thalweg.connect(database=tmp_path / "kept.duckdb") as db:
            with pytest.raises(thalweg.QueryError, match=r"shop\.orders"):
                db.sql("FROM v")
            db.sql("DROP VIEW v")
            assert db.tables() == []

    def test_the_file_holds_no_password(self, reopen, tmp_path):
        with reopen() as db:
            db.attach("remote", "postgresql://me:hunter2@db.invalid/shop")
            db.sql("CREATE VIEW fine AS SELECT /* mysql://me:hunter2@db */ 1 AS a")
            with pytest.raises(thalweg.QueryError, match="may hold a password") as raised:
                db.sql("CREATE VIEW v AS SELECT 'https://me:hunter2@db.invalid/a.csv' AS address")
            assert "hunter2" not in str(raised.value)
        assert b"hunter2" not in (tmp_path / "kept.duckdb").read_bytes()
