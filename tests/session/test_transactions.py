"""BEGIN, COMMIT and ROLLBACK."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pyarrow as pa
import pytest

import thalweg
from thalweg import dbapi


@pytest.fixture(params=["memory", "file"])
def db(request, shop_sources, tmp_path):
    database = tmp_path / "kept.duckdb" if request.param == "file" else None
    with thalweg.connect(shop_sources, time_zone="UTC", database=database) as session:
        session.sql("CREATE TABLE t (id INT PRIMARY KEY, note TEXT); INSERT INTO t VALUES (1, 'a')")
        yield session


def rows(session, sql):
    return session.sql(sql).fetchall()


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_changes_are_seen_only_inside_until_the_commit(db, ending):
    other = db.session()
    db.sql("""
        BEGIN;
        INSERT INTO t SELECT id, note FROM shop.orders WHERE id IN (2, 3, 4);
        UPDATE t SET note = name FROM people WHERE people.id = t.id;
        DELETE FROM t WHERE id IN (SELECT id FROM shop.orders WHERE note = 'note 3');
        MERGE INTO t USING (FROM shop.orders WHERE id = 4) USING (id)
            WHEN MATCHED THEN UPDATE SET note = 'merged'""")
    changed = [(1, "Ada"), (2, "Grace"), (4, "merged")]
    assert db.in_transaction and not other.in_transaction
    assert rows(db, "FROM t ORDER BY id") == changed
    assert rows(db, "SELECT sum(customer) FROM t JOIN shop.orders USING (id)") == [(7,)]
    assert rows(other, "FROM t") == [(1, "a")]
    db.sql(ending)
    for session in db, other:
        assert rows(session, "FROM t ORDER BY id") == (
            changed if ending == "COMMIT" else [(1, "a")]
        )


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_definitions_are_part_of_it(db, ending):
    other = db.session()
    db.sql("CREATE VIEW old AS SELECT 1")
    db.sql("""
        BEGIN;
        CREATE TYPE mood AS ENUM ('low', 'high');
        CREATE SEQUENCE serial;
        CREATE MACRO twice(n) AS 2 * n;
        CREATE SCHEMA s;
        CREATE TABLE s.made AS SELECT id, 'high'::mood AS m, nextval('serial') AS n
            FROM shop.orders WHERE id = 1;
        ALTER TABLE t ADD COLUMN extra INT DEFAULT 5;
        CREATE VIEW v AS SELECT twice(extra) AS x, o.note FROM t JOIN shop.orders AS o USING (id);
        DROP VIEW old""")
    query = "SELECT x, note, m, n FROM v, s.made"
    assert rows(db, query) == [(10, "note 1", "high", 1)]
    assert "v" in db.tables() and "old" not in db.tables()
    assert "v" not in other.tables() and "old" in other.tables()
    db.sql(ending)
    if ending == "COMMIT":
        assert rows(other, query) == [(10, "note 1", "high", 1)]
    else:
        assert db.tables() == ["old", "people", "shop.orders", "t"]
        assert rows(db, "FROM t, old") == [(1, "a", 1)]


def test_a_view_that_is_first_read_inside_it_is_right_afterwards(db):
    db.sql("CREATE SCHEMA s; CREATE TABLE s.u AS SELECT 5 AS a")
    db.sql("BEGIN; CREATE VIEW v AS SELECT a + 1 FROM s.u; COMMIT")
    db.sql("BEGIN; ALTER TABLE s.u ADD COLUMN b INT; UPDATE s.u SET a = 7")
    assert rows(db, "FROM v") == [(8,)]
    db.sql("ROLLBACK")
    assert rows(db, "FROM v") == [(6,)]


def test_temporary_tables_are_part_of_it(db):
    db.sql("BEGIN; CREATE TEMP TABLE brief AS SELECT 2 AS id; INSERT INTO brief VALUES (3)")
    assert rows(db, "SELECT max(note) FROM brief JOIN shop.orders USING (id)") == [("note 3",)]
    db.sql("ROLLBACK")
    assert "brief" not in db.tables()


def test_it_cannot_change_both_a_file_and_temporary_objects(tmp_path):
    with thalweg.connect(database=tmp_path / "kept.duckdb") as db:
        db.sql("CREATE TEMP TABLE brief AS SELECT 1 AS a; BEGIN; CREATE TABLE kept AS FROM brief")
        with pytest.raises(thalweg.QueryError, match="Fill temporary tables before BEGIN"):
            db.sql("DELETE FROM brief")


def test_it_reads_one_state_of_local_tables(db):
    db.sql("BEGIN READ ONLY")
    db.session().sql("INSERT INTO t VALUES (2, 'b'); ALTER TABLE t RENAME note TO remark")
    assert rows(db, "SELECT t.note FROM t JOIN shop.orders USING (id)") == [("a",)]
    with pytest.raises(thalweg.QueryError, match="READ ONLY"):
        db.sql("DELETE FROM t")


def test_it_reads_files_and_frames_that_came_after_it_began(db, tmp_path):
    db.attach("frame", pa.table({"id": [7]}))
    assert rows(db, "FROM frame, people SELECT count(*)") == [(2,)]
    db.sql("BEGIN; DELETE FROM t")
    db.attach("frame", pa.table({"id": [8]}))
    (tmp_path / "people.csv").write_text("id,name\n3,Edsger\n")
    (tmp_path / "more.csv").write_text("id\n9\n")
    db.sql(f"""
        INSERT INTO t SELECT id, 'frame' FROM frame;
        INSERT INTO t FROM people;
        INSERT INTO t SELECT more.id, 'path' FROM '{tmp_path}/more.csv';
        COMMIT""")
    assert rows(db, "FROM t ORDER BY id") == [(3, "Edsger"), (8, "frame"), (9, "path")]


def test_a_result_is_of_its_own_moment_however_late_it_is_read(db):
    db.sql("BEGIN; INSERT INTO t SELECT range, 'x' FROM range(2, 10001)")
    half_read, unread = db.sql("SELECT id, id FROM t ORDER BY 1 DESC"), db.sql("FROM t")
    assert half_read.fetchone() == (10000, 10000)
    db.sql("DELETE FROM t; ROLLBACK")
    assert half_read.fetchall() == [(n, n) for n in range(9999, 0, -1)]
    assert unread.to_arrow().num_rows == 10000


def test_every_type_comes_out_as_it_does_outside(db):
    def spelled():
        result = db.sql("FROM test_all_types()")
        return result.columns, result.types, list(result.projected("COLUMNS(*)::VARCHAR"))

    outside = spelled()
    db.sql("BEGIN")
    assert spelled() == outside
    returned = db.sql("INSERT INTO t VALUES (?, 'b') RETURNING id::HUGEINT << 100, id", [2])
    assert returned.fetchall() == [(2 << 100, 2)]


def test_plans_and_exports_see_it(db, tmp_path):
    db.sql("BEGIN; INSERT INTO t VALUES (2, 'b')")
    query = "SELECT id FROM t JOIN shop.orders USING (id) ORDER BY id"
    assert db.explain(query, analyze=True).run().fetchall() == [(1,), (2,)]
    assert len(rows(db, "PIVOT (FROM t JOIN shop.orders USING (id)) ON note USING count(*)")) == 2
    assert rows(db, "PIVOT t ON note USING sum(id)") == [(1, 2)]
    db.sql(f"COPY ({query}) TO '{tmp_path}/out.parquet'; COMMIT")
    assert duckdb.sql(f"FROM '{tmp_path}/out.parquet'").fetchall() == [(1,), (2,)]


def test_a_source_that_changed_does_not_abort_it(db, shop_sources):
    assert rows(db, "SELECT count(*) FROM shop.orders") == [(5000,)]
    with sqlite3.connect(shop_sources["shop"]) as source:
        source.execute("ALTER TABLE orders ADD COLUMN extra INTEGER")
    source.close()
    db.sql("BEGIN; INSERT INTO t SELECT id, note FROM shop.orders WHERE id = 2; COMMIT")
    assert rows(db, "SELECT count(*) FROM t") == [(2,)]


@pytest.mark.parametrize(
    "failing",
    [
        lambda db: db.sql("INSERT INTO t VALUES (1, 'again')"),
        lambda db: db.sql("FROM nowhere"),
        lambda db: db.sql("SELECT sum(hash(range)) FROM range(1e12::BIGINT)", timeout=0.1),
    ],
    ids=["constraint", "name", "timeout"],
)
def test_a_failure_aborts_it(db, failing):
    db.sql("BEGIN; INSERT INTO t VALUES (2, 'b')")
    with pytest.raises(thalweg.Error):
        failing(db)
    with pytest.raises(thalweg.QueryError, match="Run ROLLBACK"):
        db.sql("SELECT 1")
    with pytest.raises(thalweg.QueryError, match="rolled back"):
        db.sql("COMMIT")
    db.sql("INSERT INTO t VALUES (2, 'c')")
    assert rows(db, "SELECT note FROM t ORDER BY id") == [("a",), ("c",)]


def test_two_writers_of_one_row_conflict(db):
    db.sql("BEGIN; UPDATE t SET note = 'first'")
    with pytest.raises(thalweg.Error, match="Conflict"):
        db.session().sql("UPDATE t SET note = 'second'")
    db.sql("COMMIT")
    assert rows(db, "FROM t") == [(1, "first")]


def test_closing_rolls_it_back(db):
    with db.session() as other:
        other.sql("BEGIN; UPDATE t SET note = 'lost'")
    db.sql("UPDATE t SET note = note || '!'")
    assert rows(db, "FROM t") == [(1, "a!")]


def test_the_threads_of_a_session_share_it(db):
    db.sql("BEGIN")
    with pytest.raises(thalweg.QueryError, match="already open"):
        db.sql("BEGIN")
    insert = "INSERT INTO t SELECT id, note FROM shop.orders WHERE id = ?"
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: db.sql(insert, [number]), range(2, 14)))
    assert rows(db, "SELECT count(*) FROM t") == [(13,)]
    db.sql("ROLLBACK")
    assert rows(db, "SELECT count(*) FROM t") == [(1,)]


def test_pep_249_commits_each_statement_unless_told_otherwise(db):
    other, count = db.session(), "SELECT count(*) FROM t"
    connection = dbapi.connect(db)
    connection.cursor().execute("INSERT INTO t VALUES (2, 'b')")
    assert rows(other, count) == [(2,)]
    connection.cursor().execute("BEGIN; DELETE FROM t")
    connection.rollback()
    assert rows(db, count) == [(2,)]

    with dbapi.connect(db, autocommit=False) as connection:
        connection.cursor().executemany("INSERT INTO t VALUES (?, 'c')", [[3], [4]])
        assert rows(other, count) == [(2,)]
        connection.commit()
        assert rows(other, count) == [(4,)]
        connection.cursor().execute("DELETE FROM t")
    assert not db.in_transaction and rows(db, count) == [(4,)]


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("change", ["replace", "drop"])
def test_it_keeps_the_macros_and_types_of_its_beginning(db, change, in_transaction):
    other = db.session()
    other.sql("""
        CREATE MACRO m(x) AS x + 1, (x INT, y) AS x + y; CREATE MACRO around(x) AS m(x);
        CREATE MACRO listed(n) AS TABLE SELECT n AS k; CREATE TYPE amount AS DECIMAL(9, 1)""")
    db.sql("BEGIN")
    changes = {
        "replace": """CREATE OR REPLACE MACRO m(x) AS x + 100.5;
            CREATE OR REPLACE MACRO listed(n) AS TABLE SELECT 'other' AS word;
            CREATE OR REPLACE TYPE amount AS INT""",
        "drop": "DROP MACRO around; DROP MACRO m; DROP MACRO TABLE listed; DROP TYPE amount",
    }[change]
    other.sql(f"BEGIN; {changes}; COMMIT" if in_transaction else changes)
    query = """SELECT m(id), m(1), m(1, 2), around(1), k, 1.26::amount::VARCHAR
        FROM shop.orders, listed(7) WHERE id = 1"""
    assert rows(db, query) == [(2, 2, 3, 2, 7, "1.3")]


def test_a_changed_macro_is_found_through_other_macros(db):
    db.sql("""
        CREATE SCHEMA s; CREATE MACRO s.step(x) AS x + 1; CREATE MACRO near(x) AS s.step(x);
        CREATE MACRO far(x) AS near(x); CREATE MACRO apart(x) AS x + 2; BEGIN""")
    db.session().sql("CREATE OR REPLACE MACRO s.step(x) AS x + 100")
    assert rows(db, "SELECT apart(id), apart(1) FROM shop.orders WHERE id = 1") == [(3, 3)]
    with pytest.raises(thalweg.QueryError, match=r"far uses the macro s\.step"):
        db.sql("SELECT far(id), far(1) FROM shop.orders WHERE id = 1")


def test_constants_are_folded_by_its_own_macros_and_types(db):
    query = "SELECT m(id), m(1), 'b'::letter < 'a'::letter FROM shop.orders WHERE id = 1"
    db.sql("CREATE MACRO m(x) AS x; CREATE SCHEMA s; CREATE MACRO s.m(x) AS x")
    db.sql("""
        BEGIN; CREATE OR REPLACE MACRO m(x, y := 5) AS x + y; CREATE OR REPLACE MACRO s.m(x) AS -x;
        CREATE TYPE letter AS ENUM (SELECT unnest(['b', 'a']))""")
    assert rows(db, query) == [(6, 6, True)]
    with pytest.raises(thalweg.QueryError, match=r"s\.m has changed since BEGIN"):
        db.sql("SELECT s.m(1) FROM shop.orders")
    db.sql("ROLLBACK; BEGIN; DROP MACRO m")
    with pytest.raises(thalweg.QueryError, match="no macro named m"):
        db.sql("SELECT m(1) FROM shop.orders")


@pytest.mark.parametrize(
    "change",
    [
        "CREATE OR REPLACE VIEW v AS SELECT 'two' AS word",
        "DROP VIEW above; DROP VIEW v; CREATE TABLE v (word TEXT)",
        "BEGIN; CREATE OR REPLACE VIEW v AS SELECT 2 AS id; COMMIT",
    ],
)
def test_it_keeps_the_views_of_its_beginning(db, change):
    other = db.session()
    other.sql("CREATE VIEW v AS SELECT id FROM shop.orders WHERE id = 1")
    other.sql("CREATE VIEW above AS FROM v")
    db.sql("CREATE TEMP VIEW mine AS FROM above; BEGIN")
    assert rows(db, "FROM v") == [(1,)]
    other.sql(f"{change}; CREATE VIEW later AS SELECT 3")
    for name in "mine", "above", "v", "memory.main.v":
        assert rows(db, f"SELECT id FROM {name}") == [(1,)]
    assert "later" not in db.tables()
    db.sql("COMMIT")
    assert rows(db, "FROM later") == [(3,)]


def test_it_does_not_overwrite_a_view_that_another_session_made(db):
    other = db.session()
    db.sql("BEGIN")
    other.sql("CREATE VIEW v AS SELECT 1")
    with pytest.raises(thalweg.Error, match=r"(?i)conflict"):
        db.sql("CREATE VIEW v AS SELECT 2; COMMIT")
    db.sql("ROLLBACK")
    assert rows(db, "FROM v") == [(1,)]
