"""Thalweg beside a MySQL server that others depend on."""

import socket
import threading
import time
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import thalweg
from testbed.databases import ADMIN, READER_PASSWORD
from testbed.servers import MySqlServer
from tests.engines.fragments import engine_of, run, scan_of
from thalweg.engines.interface import Request
from thalweg.engines.mysql.driver.connection import MySqlConnection
from thalweg.engines.sql.driver.lease import borrow

ENDLESS = "SELECT a.name, b.id FROM p a, p b"
SLOW = "SELECT count(*) AS n FROM p a, p b, p c WHERE a.n + b.n + c.n = 0"


def account(database, grants="SELECT", limit=0, password="pass"):
    """The URL of a new account, and its name."""
    name = f"u{uuid.uuid4().hex[:10]}"
    database.execute(
        f"CREATE USER {name} IDENTIFIED BY '{password}' WITH MAX_USER_CONNECTIONS {limit};"
        f"GRANT {grants} ON p TO {name}"
    )
    return f"mysql://{name}:{password}@127.0.0.1:{database.port}/{database.name}", name


def eventually_idle(database):
    """Whether other accounts' statements and transactions all end."""
    busy = (
        f"SELECT id FROM information_schema.processlist WHERE user <> '{ADMIN}'"
        f" AND db = '{database.name}' AND command <> 'Sleep'"
    )
    deadline = time.monotonic() + 10
    while database.execute(busy) and time.monotonic() < deadline:
        time.sleep(0.02)
    database.execute("SET lock_wait_timeout = 10; LOCK TABLES p WRITE")
    return not database.execute(busy)


def test_nothing_writes_even_as_an_administrator(mysql, connect):
    mysql.execute(
        "SET GLOBAL log_bin_trust_function_creators = 1; CREATE TABLE t (x INT);"
        "CREATE FUNCTION f() RETURNS INT BEGIN INSERT INTO t VALUES (1); RETURN 1; END"
    )
    db = connect(mysql.admin_url)
    for sql in ("SELECT f()", "INSERT INTO t VALUES (1)", "SELECT 1) t; DROP TABLE t; SELECT (1"):
        with pytest.raises(thalweg.SourceError, match=r"READ ONLY|syntax"):
            db.sql(f"FROM native('src', '{sql}')").fetchall()
    assert mysql.execute("SELECT * FROM t") == []


def test_a_grant_on_some_columns_is_enough(mysql, connect):
    mysql.execute(
        "CREATE TABLE p (a INT, secret INT, b INT, PRIMARY KEY (a, secret));"
        "INSERT INTO p VALUES (1, 1, 5), (1, 2, 5)"
    )
    db = connect(account(mysql, "SELECT (a, b), UPDATE (secret)")[0])
    assert db.sql("SELECT DISTINCT * FROM src.p").fetchall() == [(1, 5)]
    db = connect(account(mysql, "SELECT (a, b)")[0])
    assert db.sql("SELECT DISTINCT * FROM src.p").fetchall() == [(1, 5)]
    assert db.sql("SELECT count(*) FROM src.p").fetchall() == [(2,)]


def test_settings_last_for_one_query(mysql, connect):
    settings = {"@tenant": "it's \\ me", "lock_wait_timeout": "7"}
    db = connect(mysql.url, settings=settings, max_connections=1)
    query = "SELECT CAST(@tenant AS CHAR) AS tenant, @@lock_wait_timeout = 7 AS waits"
    assert db.sql(f"FROM native('src', '{query}')").fetchall() == [("it's \\ me", 1)]
    with borrow(engine_of(db).pool, lambda *_: None) as connection:
        assert connection.rows(query) == [(None, 0)]
    for key in ("sql_mode", "transaction_read_only", "GLOBAL x", "a = 1, b"):
        with pytest.raises(thalweg.QueryError):
            connect(mysql.url, settings={key: "0"})


def test_one_query_sees_one_snapshot(mysql, connect):
    mysql.execute("CREATE TABLE t (x INT); INSERT INTO t VALUES (1)")
    engine = engine_of(connect(mysql.url))
    scan, _ = scan_of(table := engine.table("t"))
    with closing(engine.snapshot([table])) as query:
        query.verify()
        mysql.execute("UPDATE t SET x = 2")
        [batch] = query.fetch(Request(scan, scan.columns)).parts[0].batches()
    assert batch[0].to_pylist() == [1]
    assert run(engine, scan, scan.columns) == [(2,)]


def test_one_connection_serves_self_joins_and_threads(people, connect):
    db = connect(account(people, limit=1)[0], session={"pushdown": "none"})
    query = "SELECT count(*) FROM src.p a JOIN src.p b USING (n) JOIN src.p c ON c.name = b.name"
    with ThreadPoolExecutor(8) as threads:
        assert [*threads.map(lambda _: db.sql(query).fetchall(), range(8))] == [[(10_000,)]] * 8


def test_two_results_can_be_read_in_turn(people, connect):
    db = connect(people.url, max_connections=1)
    query = f"FROM native('src', '{ENDLESS} WHERE b.id < 40')"
    first, second = db.sql(query), db.sql(query)
    assert first.fetchone() and second.fetchone()
    assert len(first.fetchall()) == len(second.fetchall()) == 399_999


def test_cancelling_stops_the_server(people, connect):
    db = connect(people.url)
    threading.Timer(0.4, db.cancel).start()
    with pytest.raises(thalweg.Cancelled):
        db.sql(f"FROM native('src', '{SLOW}')").fetchall()
    assert eventually_idle(people)
    assert db.sql("SELECT n FROM src.p WHERE id = 1").fetchall() == [(1,)]


def test_an_account_at_its_limit_cancels_through_an_idle_connection(people, connect):
    db = connect(account(people, limit=2)[0])
    engine = engine_of(db)
    with borrow(engine.pool, MySqlConnection.begin), borrow(engine.pool, MySqlConnection.begin):
        pass
    threading.Timer(0.4, db.cancel).start()
    with pytest.raises(thalweg.Cancelled):
        db.sql(f"FROM native('src', '{SLOW}')").fetchall()
    assert eventually_idle(people)


@pytest.mark.parametrize("limit", [0, 1])
def test_closing_a_half_read_result_stops_the_server(people, connect, limit):
    db = connect(account(people, limit=limit)[0])
    with db.sql(f"FROM native('src', '{ENDLESS}')") as result:
        assert result.fetchone()
    assert eventually_idle(people)
    assert db.sql("SELECT n FROM src.p WHERE id = 1").fetchall() == [(1,)]


def test_a_snapshot_outlives_an_abandoned_statement(people, connect):
    engine = engine_of(connect(people.url))
    endless, _ = scan_of(engine.native(ENDLESS))
    scan, _ = scan_of(engine.table("p"))
    with closing(engine.snapshot(())) as query:
        with closing(query.fetch(Request(endless, endless.columns)).parts[0].batches()) as batches:
            assert len(next(batches))
        [part] = query.fetch(Request(scan, scan.columns)).parts
        assert sum(map(len, part.batches())) == 10_000


@pytest.mark.parametrize("what", ["QUERY", "CONNECTION"])
def test_a_killed_statement_is_never_a_short_result(people, connect, what):
    url, name = account(people)
    db = connect(url)
    reader = db.sql(f"FROM native('src', '{ENDLESS}')").to_reader()
    reader.read_next_batch()
    for (id,) in people.execute(
        f"SELECT id FROM information_schema.processlist WHERE user = '{name}'"
    ):
        people.execute(f"KILL {what} {id}")
    with pytest.raises(thalweg.SourceError, match="src"):
        sum(map(len, reader))
    assert db.sql("SELECT n FROM src.p WHERE id = 1").fetchall() == [(1,)]


def test_a_crash_is_an_error_and_the_next_query_reconnects(mysql_server, connect):
    with MySqlServer() as server:
        db = connect(server.create_database().url)
        reader = db.sql("FROM native('src', 'SELECT seq FROM seq_1_to_1000000000')").to_reader()
        reader.read_next_batch()
        server.kill()
        with pytest.raises(thalweg.SourceError, match="src"):
            sum(map(len, reader))
        server.start()
        assert db.sql("FROM native('src', 'SELECT 1 AS one')").fetchall() == [(1,)]


def test_connecting_to_a_silent_server_times_out(connect):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        db = connect(f"mysql://u@127.0.0.1:{silent.getsockname()[1]}/d", connect_timeout=0.2)
        with pytest.raises(thalweg.SourceError, match=r"src.*timed out"):
            db.sql("FROM src.t").fetchall()


@pytest.mark.parametrize("password", ["hunter2", "hunter2/x", "1/hunter2", "1?hunter2", "[hunter2"])
def test_no_error_holds_the_password(mysql, connect, password):
    with pytest.raises(thalweg.SourceError) as caught:
        connect(mysql.url.replace(READER_PASSWORD, password)).sql("FROM src.t").fetchall()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_passwords_come_from_the_usual_places(people, connect, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    url, _ = account(people, password="pä/ss#")
    bare, query = url.replace(":pä/ss#", ""), "SELECT n FROM src.p WHERE id = 1"
    db = connect(url.replace("pä/ss#", "p%C3%A4%2Fss%23"))
    assert db.sql(query).fetchall() == [(1,)]
    assert "ss#" not in f"{db.explain(query)} {vars(engine_of(db))} {vars(engine_of(db).pool)}"
    monkeypatch.setenv("MYSQL_PWD", "pä/ss#")
    assert connect(bare).sql(query).fetchall() == [(1,)]
    monkeypatch.setenv("MYSQL_PWD", "wrong")
    (tmp_path / ".my.cnf").write_text('!includedir x\n[client]\nquick\npassword = "pä/ss#"\n')
    assert connect(bare).sql(query).fetchall() == [(1,)]
