"""Which object a name leads to, where several have it, and how errors write it."""

import duckdb
import pytest

import thalweg


@pytest.fixture(params=["memory", "file"])
def db(request, shop_sources, tmp_path):
    database = tmp_path / "kept.duckdb" if request.param == "file" else None
    with thalweg.connect(shop_sources, database=database) as session:
        yield session


def rows(session, sql):
    return session.sql(sql).fetchall()


def error_of(session, sql):
    with pytest.raises(thalweg.Error) as raised:
        session.sql(sql).fetchall()
    return str(raised.value)


def test_a_temporary_view_keeps_writes_from_the_shared_table_that_it_hides(db):
    other = db.session()
    db.sql("CREATE TEMP VIEW w AS SELECT 1 AS i")
    other.sql("CREATE TABLE w AS SELECT 2 AS i")
    for statement in (
        "TRUNCATE w",
        "TRUNCATE main.W",
        "DROP TABLE w",
        "DROP TABLE IF EXISTS w",
        "INSERT INTO w VALUES (3)",
        "UPDATE w SET i = 3",
        "DELETE FROM w",
        "MERGE INTO w USING (SELECT 2 AS i) USING (i) WHEN MATCHED THEN DELETE",
        "ALTER TABLE w ADD COLUMN j INT",
        "CREATE INDEX by_i ON w (i)",
        "COPY w FROM 'rows.csv'",
    ):
        assert "is a view, not a table" in error_of(db, statement)
    assert (rows(db, "FROM w"), rows(other, "FROM w")) == ([(1,)], [(2,)])


def test_a_drop_leaves_the_shared_object_that_it_does_not_name(db):
    other = db.session()
    db.sql("CREATE TEMP TABLE y AS SELECT 1; CREATE TEMP MACRO m() AS 1")
    other.sql("CREATE VIEW y AS SELECT 2; CREATE VIEW z AS SELECT 3; CREATE MACRO m() AS 4")
    assert "y is a table, not a view" in error_of(db, "DROP VIEW y")
    assert "There is no view named z" in error_of(db, "DROP VIEW temp.z")
    db.sql("DROP MACRO main.m; DROP TABLE y")
    assert rows(db, "SELECT *, m() FROM y, z") == [(2, 3, 4)]


def test_the_catalog_memory_leads_past_a_temporary_object(shop_sources):
    with thalweg.connect(shop_sources) as db:
        db.sql("CREATE TEMP TABLE x AS SELECT -1 AS i; CREATE TEMP VIEW v AS SELECT 1")
        db.session().sql(
            "CREATE TABLE x AS FROM (VALUES (-2), (1)) t(i); CREATE VIEW v AS SELECT 2"
        )
        db.sql("DELETE FROM memory.x WHERE i IN (SELECT id FROM shop.orders)")
        assert rows(db, "FROM x, memory.x AS y, v, memory.main.v AS w") == [(-1, -2, 1, 2)]
        db.sql("DROP VIEW memory.v; DROP TABLE memory.x")
        assert rows(db, "FROM x, v") == [(-1, 1)]


def test_a_stored_view_outside_main_can_be_read(shop_sources, tmp_path):
    with duckdb.connect(tmp_path / "plain.duckdb") as plain:
        plain.execute("""
            CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS id; CREATE TABLE t AS SELECT 2 AS id;
            CREATE VIEW s.v AS FROM t""")
    with thalweg.connect(shop_sources, database=tmp_path / "plain.duckdb") as db:
        joined = "SELECT id FROM s.v JOIN shop.orders USING (id) ORDER BY id"
        assert "s.v" in db.tables()
        assert rows(db, "FROM s.v") == rows(db, joined) == [(1,)]
        db.sql("BEGIN; INSERT INTO s.t VALUES (3)")
        assert rows(db, joined) == [(1,), (3,)]
        db.sql("ROLLBACK")
        assert "v is a view, not a table" in error_of(db, "DELETE FROM s.v")
        assert "only be in the schema main" in error_of(db, "DROP VIEW s.v")
        assert "ALTER VIEW is not supported" in error_of(db, "ALTER VIEW s.v RENAME TO w")


def test_errors_show_no_internal_name(db):
    other = db.session()
    db.sql("CREATE TEMP MACRO mine(x) AS x; CREATE TEMP TYPE mood AS ENUM ('low')")
    db.sql("CREATE SCHEMA s; CREATE MACRO s.elsewhere(x) AS x")
    for sql in "SELECT mine(1)", "SELECT mine(id) FROM shop.orders", "SELECT 'low'::mood":
        assert "thalweg_" not in error_of(other, sql)
    for sql in "DROP MACRO s.mine", "SELECT s.mine(1)", "SELECT elsewhere(1)", "DROP TYPE moo":
        assert "thalweg_" not in error_of(db, sql)
    assert "temp." not in error_of(other, "SELECT mine(1)")


def test_a_misspelt_verb_shows_its_line_but_no_password():
    with thalweg.connect() as db:
        for sql in "selct name from t", "updat t set a = 1", "creat table t (a int)":
            assert f"LINE 1: {sql}\n" in error_of(db, sql)
        for sql in (
            "selct * from 'host=db password=hunter2'",
            "form 'host=db password=hunter2'",
            'form "host=db password=hunter2"',
            "creat secret (type s3, secret 'hunter2')",
            "atach 'host=db password=hunter2'",
            "sett password = 'hunter2'",
        ):
            assert "hunter2" not in error_of(db, sql)
