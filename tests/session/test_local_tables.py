"""Writes to local tables do what they do in DuckDB, and no write reaches a source."""

import duckdb
import pytest

import thalweg

SETUP = """
CREATE TABLE t (id BIGINT PRIMARY KEY, note VARCHAR DEFAULT 'none', n INTEGER);
INSERT INTO t VALUES (1, 'a', 1), (2, DEFAULT, NULL), (3, 'c', 3), (9999, 'z', 4);
"""
FEW = "SELECT id, note FROM shop.orders WHERE id BETWEEN 3 AND 6"


@pytest.fixture
def copied():
    with duckdb.connect() as connection:
        connection.execute(
            "ATTACH ':memory:' AS shop; CREATE TABLE shop.orders AS"
            " SELECT i AS id, i % 500 AS customer, 'note ' || i AS note FROM range(1, 5001) t(i);"
            "CREATE TABLE people AS FROM (VALUES (1::BIGINT, 'Ada'), (2, 'Grace')) v(id, name);"
        )
        yield connection


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        (f"CREATE OR REPLACE TABLE t AS {FEW}", None),
        (f"CREATE OR REPLACE TABLE t (a, b) AS ({FEW})", None),
        (f"CREATE OR REPLACE TABLE t AS {FEW} WITH NO DATA", None),
        (f"CREATE TABLE IF NOT EXISTS t AS {FEW}", None),
        ("CREATE OR REPLACE TABLE t AS FROM t JOIN shop.orders USING (id)", None),
        ("CREATE OR REPLACE TABLE t AS SELECT sum(id) s FROM shop.orders WHERE id < $n", {"n": 9}),
        ("CREATE OR REPLACE TABLE t AS FROM people WHERE id = ?", [2]),
        ("INSERT INTO t VALUES (?, ?, ?)", [7, "it's; --", None]),
        ("INSERT INTO t (id) SELECT id + 10 FROM people", None),
        ("INSERT INTO t (id) VALUES ((SELECT max(id) FROM shop.orders))", None),
        (f"INSERT INTO t (id, note) {FEW} AND id > ?", [3]),
        (f"INSERT OR IGNORE INTO t BY NAME ({FEW})", None),
        (f"INSERT INTO t BY NAME {FEW} AND id > $a ON CONFLICT DO UPDATE SET n = $b",
         {"a": 1, "b": 8}),
        (f"INSERT INTO t (id, note) {FEW} AND id = 5 RETURNING id::HUGEINT AS big, note", None),
        (f"WITH q(a, b) AS ({FEW}), r AS (FROM q) INSERT INTO t SELECT a + 9, b, 0 FROM r", None),
        ("UPDATE t SET n = n + 1, note = DEFAULT WHERE id < 3", None),
        ("UPDATE t SET (n, note) = (0, 'x') WHERE id IN (SELECT id FROM people)", None),
        ("UPDATE t SET note = o.note, n = ? FROM shop.orders o WHERE o.id = t.id AND n > ?",
         [0, 1]),
        ("UPDATE t AS x SET n = (SELECT count(*) FROM shop.orders WHERE customer = x.id)", None),
        ("UPDATE t SET note = DEFAULT, n = n IS DISTINCT FROM 3"
         f" WHERE id IN (SELECT id FROM ({FEW})) RETURNING *", None),
        ("DELETE FROM t WHERE n IS NULL", None),
        ("DELETE FROM t WHERE id NOT IN (SELECT id FROM shop.orders)", None),
        ("DELETE FROM t x USING shop.orders o WHERE o.id = x.id AND o.id > 2 RETURNING x.id", None),
        (f"WITH q AS ({FEW}) DELETE FROM t WHERE EXISTS (FROM q WHERE q.id = t.id)", None),
        (f"MERGE INTO t USING ({FEW}) s ON s.id = t.id WHEN MATCHED THEN UPDATE SET note = s.note"
         " WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.note, 0)", None),
        ("MERGE INTO t USING shop.orders ON orders.id = t.id WHEN MATCHED THEN DELETE", None),
        ("TRUNCATE t", None),
        ("ALTER TABLE t ADD COLUMN more DATE", None),
        ("CREATE INDEX i ON t (n)", None),
    ],
)  # fmt: skip
def test_a_write_agrees_with_duckdb(db, copied, sql, parameters):
    db.sql(SETUP)
    copied.execute(SETUP)
    assert db.sql(sql, parameters).fetchall() == copied.execute(sql, parameters).fetchall()
    for check in ("FROM t ORDER BY ALL", "DESCRIBE t"):
        assert db.sql(check).fetchall() == copied.sql(check).fetchall()


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TABLE shop.kept AS SELECT 1",
        'CREATE TEMP TABLE "SHOP".main.kept (a INT)',
        "CREATE OR REPLACE TABLE people AS SELECT 1",
        "CREATE SCHEMA shop.more",
        "CREATE MACRO shop.f(x) AS x",
        "CREATE SEQUENCE shop.main.s",
        "CREATE INDEX i ON shop.orders (id)",
        "INSERT INTO shop.orders VALUES (0, 0, '')",
        "INSERT INTO orders VALUES (0, 0, '')",
        "WITH q AS (SELECT 1) INSERT INTO people SELECT 3, 'Edsger'",
        "UPDATE orders SET note = ''",
        "DELETE FROM main.people",
        "MERGE INTO shop.orders USING people USING (id) WHEN MATCHED THEN DELETE",
        "TRUNCATE shop.orders",
        "ALTER TABLE orders ADD COLUMN x INT",
        "DROP TABLE IF EXISTS shop.orders",
        "DROP TABLE people",
        "DROP VIEW shop.orders",
        "DROP SCHEMA shop CASCADE",
        "COPY shop.orders FROM 'rows.csv'",
    ],
)
def test_a_write_to_a_source_is_refused(db, sql):
    count = "SELECT count(*) FROM shop.orders, people"
    assert db.sql(count).fetchall() == [(10_000,)]
    with pytest.raises(thalweg.QueryError, match="sources are read-only"):
        db.sql(sql)
    assert db.sql(count).fetchall() == [(10_000,)]
    assert db.sql(
        "SELECT count(*) FROM duckdb_tables() WHERE database_name = 'shop'"
    ).fetchone() == (0,)


def test_a_table_made_from_a_bare_name_is_local(db):
    db.sql("CREATE TABLE orders AS FROM orders WHERE id < 3")
    assert db.sql("SELECT count(*) FROM orders").fetchone() == (2,)
    db.sql("DROP TABLE orders")
    assert db.sql("SELECT count(*) FROM orders").fetchone() == (5_000,)


def test_a_local_table_supplies_keys(db):
    db.sql("CREATE TEMP TABLE picked AS SELECT 7 AS customer")
    result = db.sql("SELECT id FROM shop.orders JOIN picked USING (customer)")
    assert len(result.fetchall()) == 10
    assert result.stats.rows_moved == 11
    written = db.sql("DELETE FROM picked p USING shop.orders o WHERE o.customer = p.customer")
    assert written.rows_written == 1
    assert 0 < written.stats.rows_moved <= 11


def test_a_file_keeps_all_but_temporary_things(shop_sources, tmp_path):
    path = tmp_path / "work.duckdb"
    joined = "SELECT twice(o.id) FROM shop.orders o JOIN kept USING (id) JOIN passing USING (id)"
    with thalweg.connect(shop_sources, database=path) as db:
        db.sql(f"CREATE TABLE kept AS {FEW}; CREATE TEMP TABLE passing AS FROM kept WHERE id = 4")
        db.sql("CREATE MACRO twice(x) AS 2 * x; CREATE TEMP MACRO thrice(x) AS 3 * x")
        db.sql(f"CREATE VIEW both_of AS {joined}")
        db.sql("DELETE FROM kept WHERE id = (SELECT min(id) + 5 FROM shop.orders)")
        db.sql("UPDATE passing SET note = (SELECT min(note) FROM shop.orders)")
        assert db.sql("FROM both_of").fetchall() == [(8,)]
        assert db.sql("SELECT thrice(id), note FROM passing").fetchall() == [(12, "note 1")]
        assert "passing" in db.tables()
        with pytest.raises(thalweg.QueryError, match="temporary table named passing"):
            db.sql("CREATE TABLE passing (a INT)")
        db.sql("DROP MACRO thrice")
    with thalweg.connect(database=path) as db:
        assert db.tables() == ["both_of", "kept"]
        assert db.sql("SELECT twice(count(*)) FROM kept").fetchone() == (6,)


@pytest.mark.parametrize(
    ("stored", "begin"),
    [
        ("in an earlier run", False),
        ("in an earlier run", True),
        ("later", False),
        ("by another session", False),
    ],
)
@pytest.mark.parametrize(
    ("kind", "bodies", "query"),
    [
        ("MACRO", ("() AS 1", "() AS 2"), "SELECT m()"),
        ("MACRO", ("() AS TABLE SELECT 1", "() AS TABLE SELECT 2"), "FROM m()"),
        ("SEQUENCE", (" START 1", " START 2"), "SELECT nextval('m')"),
    ],
)
def test_a_temporary_definition_hides_a_stored_one(tmp_path, begin, stored, kind, bodies, query):
    path, create = tmp_path / "work.duckdb", f"CREATE {kind} m{bodies[0]}"
    with thalweg.connect(database=path) as db:
        db.sql("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 5 AS n; CREATE MACRO s.f() AS 6")
        if stored == "in an earlier run":
            db.sql(create)
    with thalweg.connect(database=path) as db, db.session() as other:
        if begin:
            db.sql("BEGIN")
        db.sql(f"CREATE TEMP {kind} m{bodies[1]}")
        if stored != "in an earlier run":
            (db if stored == "later" else other).sql(create)
        assert db.sql(query).fetchall() == [(2,)]
        assert db.sql("SELECT n, s.f() FROM s.t").fetchall() == [(5, 6)]
        if begin:
            db.sql("COMMIT")
        db.sql(f"DROP {kind} m; DROP MACRO IF EXISTS f")
        assert db.sql("SELECT s.f()").fetchall() == [(6,)]
        assert db.sql(query).fetchall() == [(1,)]


def test_a_failed_write_changes_nothing(db):
    db.sql(SETUP)
    with pytest.raises(thalweg.Error, match="Duplicate key"):
        db.sql("INSERT INTO t (id) SELECT 5001 - id FROM shop.orders")
    assert db.sql("SELECT count(*) FROM t").fetchone() == (4,)


def test_a_column_named_rowid_is_not_taken_for_the_rows_id(db):
    db.sql("CREATE TABLE t AS SELECT 0 AS rowid, unnest([1, -1]) AS id")
    with pytest.raises(thalweg.QueryError, match="rowid"):
        db.sql("DELETE FROM t WHERE id IN (SELECT id FROM shop.orders)")


def test_filters_around_a_macro_and_a_python_function_are_pushed_down(db):
    def shout(text: str) -> str:
        return text.upper()

    db.create_function("shout", lambda text: text, ["VARCHAR"], "VARCHAR")
    db.create_function("shout", shout)
    db.sql("CREATE MACRO is_even(x) AS x % 2 = 0")
    result = db.sql(
        "SELECT shout(note) FROM shop.orders WHERE id < 4 AND is_even(id) AND shout(note) > 'A'"
    )
    assert result.fetchall() == [("NOTE 2",)]
    assert result.stats.rows_moved <= 3
    db.remove_function("shout")
    with pytest.raises(thalweg.QueryError, match="shout"):
        db.sql("SELECT shout('a')")


def test_a_built_in_function_keeps_its_meaning(db):
    with pytest.raises(thalweg.QueryError, match="built-in"):
        db.sql("CREATE MACRO lower(x) AS 'mine'")
    with pytest.raises(thalweg.QueryError, match="built-in"):
        db.create_function("Length", len, ["VARCHAR"], "BIGINT")


def test_a_macro_reads_files_but_no_database(db):
    db.sql("CREATE MACRO person(n) AS TABLE SELECT name FROM people WHERE id = n")
    assert db.sql("FROM person(2)").fetchall() == [("Grace",)]
    with pytest.raises(thalweg.QueryError, match="Use a view"):
        db.sql("CREATE MACRO newest() AS (SELECT max(id) FROM shop.orders)")


def test_a_source_cannot_take_the_name_of_a_temporary_table(shop_sources, tmp_path):
    with thalweg.connect(database=tmp_path / "work.duckdb") as db:
        db.sql("CREATE TEMP TABLE people AS SELECT 1 AS id")
        with pytest.raises(thalweg.Error, match="a local table has that name"):
            db.attach("people", shop_sources["people"])
