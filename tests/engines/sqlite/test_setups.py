"""SQLite files as applications leave them: any name, collation, journal and owner."""

import os
import sqlite3
from contextlib import closing

import pytest

import thalweg
from testbed.servers import SqliteDatabase
from tests.engines.fragments import engine_of
from thalweg.engines.sql.driver.lease import borrow
from thalweg.engines.sqlite.driver.connection import SqliteConnection
from thalweg.errors import StaleCatalog


@pytest.mark.parametrize("name", ["History", "map.gpkg", "notes #1.data"])
def test_a_database_is_known_by_its_contents(tmp_path, connect, name):
    SqliteDatabase(tmp_path / name).execute("CREATE TABLE t (x INT); INSERT INTO t VALUES (4)")
    assert connect(str(tmp_path / name)).sql("FROM src.t").fetchall() == [(4,)]


@pytest.mark.parametrize("url", ["sqlite:///{}?timeout=20", "sqlite:///file:{}?mode=ro&uri=true"])
def test_a_url_may_have_sqlalchemys_options(sqlite, connect, url):
    sqlite.execute("CREATE TABLE t (x INT); INSERT INTO t VALUES (4)")
    assert connect(url.format(sqlite.path)).sql("FROM src.t").fetchall() == [(4,)]


@pytest.mark.parametrize(
    "address",
    [
        "file:{path}",
        "file://{path}",
        "file:./{name}",
        "file:{name}?connection_limit=1",
        "sqlite:{path}",
        "sqlite3:{path}",
        "sqlite3://{path}",
        "sqlite3:{name}?pool=5",
        "jdbc:sqlite:{path}?journal_mode=WAL",
    ],
)
def test_an_address_is_taken_as_frameworks_write_it(sqlite, connect, monkeypatch, address):
    sqlite.execute("CREATE TABLE t (x INT); INSERT INTO t VALUES (4)")
    monkeypatch.chdir(sqlite.path.parent)
    db = connect(address.format(path=sqlite.path, name=sqlite.path.name))
    assert db.sql("FROM src.t").fetchall() == [(4,)]


def test_a_missing_file_is_named(tmp_path, connect):
    with pytest.raises(thalweg.SourceError, match=r"cannot open .*dev\.db"):
        connect(f"file:{tmp_path}/dev.db").sql("FROM src.t")


def test_an_old_library_is_refused(sqlite, connect, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 36, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.36.0")
    with pytest.raises(thalweg.SourceError, match=r"SQLite 3\.37 or later.*3\.36\.0"):
        connect(sqlite.url)


@pytest.mark.parametrize("pushdown", ["most", "none"])
@pytest.mark.parametrize("layout", ["", "WITHOUT ROWID"])
def test_an_applications_collation_is_never_guessed(sqlite, connect, layout, pushdown):
    with closing(sqlite.connect()) as application:
        application.create_collation("backwards", lambda a, b: (a < b) - (a > b))
        application.executescript(
            f"CREATE TABLE t (k TEXT COLLATE backwards PRIMARY KEY, n INT, pad BLOB) {layout};"
            "INSERT INTO t (k, n) VALUES ('a', 1), ('b', 2), ('c', 3);"
            "CREATE VIEW plain AS SELECT k, n FROM t;"
            "CREATE VIEW later AS SELECT k FROM t WHERE k > 'a'"
        )
    db = connect(sqlite.url, session={"pushdown": pushdown})
    for source in ("src.t", "src.plain"):
        assert db.sql(f"SELECT count(*), min(k) FROM {source}").fetchall() == [(3, "a")]
        assert db.sql(f"SELECT n FROM {source} WHERE k > 'b'").fetchall() == [(3,)]
        joined = f"SELECT sum(b.n) FROM {source} a JOIN {source} b USING (k) WHERE a.k = 'b'"
        assert db.sql(joined).fetchall() == [(2,)]
    with pytest.raises(thalweg.SourceError, match="collation backwards"):
        db.sql("FROM src.later").fetchall()


@pytest.fixture(params=["another user", "a read-only folder"])
def visited(request, sqlite, monkeypatch):
    """A closed database in WAL mode, beside which we may make no files."""
    sqlite.execute("PRAGMA journal_mode = WAL; CREATE TABLE t (x INT); INSERT INTO t VALUES (1)")
    if request.param == "another user":
        monkeypatch.setattr(os, "geteuid", lambda: sqlite.path.stat().st_uid + 1)
    else:  # permissions would not stop root
        monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    return sqlite


def test_a_visitor_leaves_no_files_and_sees_each_commit(visited, connect):
    db = connect(visited.url)
    assert db.sql("FROM src.t").fetchall() == [(1,)]
    assert list(visited.path.parent.iterdir()) == [visited.path]
    visited.execute("UPDATE t SET x = 2; CREATE TABLE grown (x)")
    assert db.sql("FROM src.t").fetchall() == [(2,)]
    with closing(visited.connect()) as application:
        application.execute("UPDATE t SET x = 3")
        assert db.sql("FROM src.t").fetchall() == [(3,)]


def test_a_visitor_notices_a_checkpoint_under_its_read(visited, connect):
    with borrow(engine_of(connect(visited.url)).pool, SqliteConnection.begin) as connection:
        visited.execute("CREATE TABLE grown (x)")
        with pytest.raises(StaleCatalog):
            connection.check_not_overwritten()


def test_a_visitor_never_ignores_a_log(visited, connect):
    visited.path.with_name(f"{visited.path.name}-wal").write_bytes(b"changes")
    with pytest.raises(thalweg.SourceError, match="-wal holds changes"):
        connect(visited.url).sql("FROM src.t").fetchall()


def test_a_visitor_still_waits_for_the_locks_of_other_journals(visited, connect):
    visited.execute("PRAGMA journal_mode = DELETE")
    with closing(visited.connect()) as application:
        application.execute("BEGIN EXCLUSIVE")
        with pytest.raises(thalweg.SourceError, match="locked"):
            connect(visited.url, connect_timeout=0.1).sql("FROM src.t").fetchall()
