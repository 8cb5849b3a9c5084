"""Ctrl-C, timeouts, dropped results and lost connections."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from threading import Timer

import pytest

import thalweg

# STALLING gives 30 MB at once, which is enough to start a stream, and then nothing for a minute.
ENDLESS = {
    "postgresql": "SELECT generate_series(1, 2e9::int8) AS n, repeat('x', 1000) AS s",
    "mysql": "SELECT seq AS n, repeat('x', 500) AS s FROM seq_1_to_2000000000",
}
STALLING = {
    "postgresql": "SELECT n, repeat('x', 1000) AS s FROM generate_series(1, 30000) AS n"
    " WHERE n < 30000 OR pg_sleep(60) IS NULL",
    "mysql": "SELECT seq AS n, repeat('x', 500) AS s FROM seq_1_to_60000"
    " WHERE seq < 60000 OR sleep(60) = 0",
}


def native(queries, server):
    quoted = queries[server.scheme].replace("'", "''")
    return f"native('db', '{quoted}')"


@pytest.fixture
def db(server, connect):
    server.execute("CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1)")
    session = connect({"db": server}, max_connections=1, memory_limit="160MB", threads=8)
    yield session
    assert session.sql("FROM db.t").fetchall() == [(1,)]


@pytest.mark.parametrize("how", ["close", "drop", "drop the reader", "limit"])
def test_leaving_a_half_read_result_stops_the_server(db, server, running, settles, how):
    rest = "WHERE hash(s, n) > 0 LIMIT 5" if how == "limit" else ""
    result = db.sql(f"FROM {native(ENDLESS, server)} {rest}")
    assert running(server)
    if how == "limit":
        assert len(result.fetchall()) == 5
    elif how == "drop the reader":
        reader = result.to_reader(100)
        assert len(reader.read_next_batch()) == 100
        del reader
    elif result.fetchone() and how == "close":
        result.close()
        with pytest.raises(thalweg.Cancelled):
            result.fetchmany(10**6)
    else:
        del result
    settles(server)


def test_a_result_that_nobody_reads_is_not_fetched(db, server):
    with db.sql(f"FROM {native(ENDLESS, server)}") as result:
        result.fetchone()
        time.sleep(0.7)
        fetched = result.stats.rows_moved
        time.sleep(0.3)
        assert result.stats.rows_moved == fetched < 600_000


@pytest.mark.parametrize(
    ("how", "shape"),
    [
        ("cancel", "SELECT max(hash(s, n)) FROM {}"),
        ("ctrl-c", "SELECT max(hash(s, n)) FROM {}"),
        ("ctrl-c", "FROM {} JOIN db.t ON n = id"),
    ],
)
def test_interrupting_stops_the_server(db, server, settles, shape, how):
    interrupt = db.cancel if how == "cancel" else lambda: os.kill(os.getpid(), signal.SIGINT)
    began = time.monotonic()
    with pytest.raises(thalweg.Cancelled if how == "cancel" else KeyboardInterrupt):
        Timer(0.8, interrupt).start()
        db.sql(shape.format(native(STALLING, server)), pushdown="none").fetchall()
    assert time.monotonic() - began < 30  # the statement's own end did not do it
    settles(server)


def test_ctrl_c_stops_local_work_and_leaves_signals_as_they_were(connect):
    db = connect({}, threads=8, timeout=30)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            db.sql("SELECT sum(hash(range)) FROM range(1_000_000_000_000)").fetchall()
    assert signal.set_wakeup_fd(-1) == -1


def test_a_timeout_stops_the_server(server, connect, settles):
    db = connect({"db": server}, timeout=0.5)
    with pytest.raises(thalweg.Cancelled, match=r"timeout of 0\.5"):
        db.sql(f"FROM {native(STALLING, server)}").fetchall()
    settles(server)


def test_a_timeout_reaches_the_first_look_at_a_locked_table(server, connect, settles):
    server.execute("CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1)")
    lock = {"postgresql": "BEGIN; LOCK TABLE t", "mysql": "LOCK TABLES t WRITE"}[server.scheme]
    db = connect({"db": server}, timeout=1)
    with closing(server.connect()) as migration:
        migration.cursor().execute(lock)
        with pytest.raises(thalweg.Cancelled, match="timeout"):
            db.sql("FROM db.t").fetchall()
        settles(server)
    assert db.sql("FROM db.t").fetchall() == [(1,)]


@pytest.mark.parametrize("read", ["rows", "reader", "file", "aggregate"])
def test_a_cut_connection_is_never_a_short_result(db, server, tmp_path, read):
    select = "max(hash(s, n))" if read == "aggregate" else "n, s"
    result = db.sql(f"SELECT {select} FROM {native(ENDLESS, server)}")
    if server.scheme == "mysql":
        ours = "FROM information_schema.processlist WHERE user = 'reader' AND db = database()"
        server.execute(f"KILL {server.execute(f'SELECT id {ours}')[0][0]}")
    else:
        ours = "FROM pg_stat_activity WHERE usename = 'reader' AND datname = current_database()"
        server.execute(f"SELECT pg_terminate_backend(pid) {ours}")
    with pytest.raises(thalweg.SourceError, match="db"):
        if read == "file":
            result.write(tmp_path / "rows.parquet")
        else:
            list(result.to_reader() if read == "reader" else result)
    assert not os.listdir(tmp_path)


def test_closing_the_socket_serves_where_mysql_refuses_a_kill(mysql, connect, settles):
    mysql.execute(
        "CREATE OR REPLACE USER lone IDENTIFIED BY 'r3ader-s3cret' WITH MAX_USER_CONNECTIONS 1;"
        f"GRANT SELECT ON {mysql.name}.* TO lone"
    )
    db = connect({"db": mysql.url.replace("//reader", "//lone")})
    with db.sql(f"FROM {native(ENDLESS, mysql)}") as result:
        result.fetchone()
    settles(mysql)
    assert db.sql("FROM native('db', 'SELECT 1')").fetchall() == [(1,)]


def test_a_program_may_end_with_a_result_half_read(postgres, settles):
    program = "import sys, thalweg; r = thalweg.connect({'db': sys.argv[1]}).sql(sys.argv[2])"
    command = [sys.executable, "-c", f"{program}; r.fetchone()", postgres.url]
    ended = subprocess.run(
        [*command, f"FROM {native(ENDLESS, postgres)}"], capture_output=True, timeout=60
    )
    assert (ended.returncode, ended.stderr) == (0, b"")
    settles(postgres)


@pytest.mark.parametrize("threads", [1, 4])
def test_a_python_function_is_not_called_after_a_cancel(connect, threads):
    db, calls = connect({}, threads=threads), []

    def effect(n: int) -> int:
        calls.append(n)
        if len(calls) == 10:
            db.cancel()
        return n

    db.create_function("effect", effect, side_effects=True)
    with pytest.raises(thalweg.Cancelled):
        db.sql("SELECT sum(effect(range)) FROM range(100000)").fetchall()
    assert len(calls) == 10
    assert db.sql("SELECT effect(1)").fetchall() == [(1,)]
