"""Forks and signals, each in a program of its own."""

import os
import signal
import subprocess
import sys
import textwrap

import duckdb
import pytest

from tests.safety.test_stopping import ENDLESS, STALLING, native
from tests.safety.waiting import PATIENCE, eventually

IDS = duckdb.sql("SELECT range AS id, range * 2 AS twice FROM range(5000)").to_arrow_table()
PRELUDE = """
import multiprocessing, os, signal, sys, thalweg

def in_child(work):
    if not (child := os.fork()):
        signal.alarm(15)
        work()
        sys.exit()  # which runs every finalizer
    assert os.waitpid(child, 0)[1] == 0

def refused(call, words):
    try:
        call()
    except thalweg.Error as error:
        assert words in str(error), error
    else:
        raise AssertionError("no error")
"""


def run(program, *arguments, cwd=None):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(program)]
    ended = subprocess.run(
        [*command, *arguments], capture_output=True, timeout=2 * PATIENCE, cwd=cwd
    )
    assert (ended.returncode, ended.stderr) == (0, b""), ended.stderr.decode()


def test_forked_workers_get_the_right_rows(database, tmp_path):
    database.load("t", IDS, primary_key=["id"])
    duckdb.from_arrow(IDS).write_parquet(str(tmp_path / "f.parquet"))
    program = """
        db = thalweg.connect({"db": sys.argv[1], "f": "f.parquet"})
        db.create_function("plus", lambda n: n + 1, ["BIGINT"], "BIGINT")
        db.sql("CREATE VIEW v AS SELECT id, plus(t.twice) FROM db.t JOIN f USING (id)")

        def look_up(id):
            return db.sql("FROM v WHERE id = ?", [id]).fetchall()

        assert look_up(1) == [(1, 3)]
        with multiprocessing.get_context("fork").Pool(4) as workers:
            found = workers.map_async(look_up, range(120), chunksize=5)
            assert all(look_up(id) == [(id, 2 * id + 1)] for id in range(30))
            assert found.get() == [[(id, 2 * id + 1)] for id in range(120)]
        in_child(lambda: (look_up(2), in_child(lambda: look_up(3)), db.close()))
        in_child(db.close)
        assert look_up(1) == [(1, 3)]
    """
    run(program, database.url, cwd=tmp_path)


def test_a_child_leaves_its_parents_result_and_files_alone(server, tmp_path):
    server.load("t", IDS)
    (tmp_path / "tidied.csv").write_text("Title\n\na;b\n1;2\n")
    program = """
        db = thalweg.connect({"db": sys.argv[1], "f": "tidied.csv"}, memory_limit="64MB")
        db.sql("CREATE TABLE t AS FROM f")
        result = db.sql(sys.argv[2])
        first = result.fetchone()

        def child():
            refused(result.fetchall, "forked")
            refused(lambda: db.sql("FROM t"), "forked")
            assert db.sql("SELECT count(*) FROM db.t, f").fetchall() == [(5000,)]
            db.cancel()
            result.close()

        in_child(child)
        in_child(lambda: None)
        assert len(result.fetchmany(200_000)) == 200_000
        assert db.sql("FROM f, t").fetchall() == [(1, 2, 1, 2)]
    """
    run(program, server.url, f"FROM {native(ENDLESS, server)}", cwd=tmp_path)


def test_a_child_cannot_share_a_database_file(tmp_path):
    program = """
        with thalweg.connect(database="kept.duckdb") as db:
            db.sql("CREATE TABLE t AS SELECT 1")
            in_child(lambda: refused(lambda: db.sql("INSERT INTO t VALUES (2)"), "forked"))
            db.sql("INSERT INTO t VALUES (3)")
        assert thalweg.connect(database="kept.duckdb").sql("FROM t").fetchall() == [(1,), (3,)]
    """
    run(program, cwd=tmp_path)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("interface", ["command line", "Python"])
def test_a_signal_removes_the_draft_and_stops_the_server(
    server, running, settles, tmp_path, interface, number
):
    (out := tmp_path / "out").mkdir()
    (scratch := tmp_path / "scratch").mkdir()
    sql, file = f"FROM {native(STALLING, server)}", str(out / "rows.parquet")
    if interface == "Python":
        program = "thalweg.connect({'db': sys.argv[1]}, memory_limit='160MB')"
        program = f"import sys, thalweg; {program}.sql(sys.argv[2]).write(sys.argv[3])"
        arguments = [server.url, sql, file]
    else:
        program = "import sys, thalweg.cli; sys.exit(thalweg.cli.main())"
        arguments = ["query", f"-sdb={server.url}", "--memory-limit=160MB", sql, "-o", file]
    with subprocess.Popen(
        [sys.executable, "-c", program, *arguments],
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.DEVNULL,
    ) as export:
        eventually(lambda: os.listdir(out) and running(server))
        export.send_signal(number)
        assert export.wait(PATIENCE) in (-number, 128 + number)
    assert not os.listdir(out) + os.listdir(scratch)
    settles(server)


def test_signal_handlers_are_left_as_they_were(connect):
    connect({}).sql("SELECT 1").fetchall()
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_postgres_stops_when_its_client_is_killed(postgres, running, settles):
    program = "import sys, thalweg; thalweg.connect({'db': sys.argv[1]}).sql(sys.argv[2])"
    sql = "FROM native('db', 'SELECT 1 FROM pg_sleep(60)')"
    with subprocess.Popen([sys.executable, "-c", program, postgres.url, sql]) as client:
        eventually(
            lambda: postgres.execute("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        )
        client.kill()
    settles(postgres)


def test_terminating_a_worker_leaves_its_parents_query_running():
    program = """
        import threading, time

        def start_and_terminate():
            for _ in range(5):
                worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[15])
                worker.start()
                worker.terminate()
                worker.join()
                statuses.append(worker.exitcode)

        def meanwhile(n: int) -> int:
            thread = threading.Thread(target=start_and_terminate)
            thread.start()
            thread.join()
            return n

        db, statuses = thalweg.connect(), []
        db.create_function("meanwhile", meanwhile, side_effects=True)
        assert db.sql("SELECT meanwhile(1)").fetchall() == [(1,)]
        assert statuses == [-signal.SIGTERM] * 5, statuses
    """
    run(program)


@pytest.mark.parametrize("raised", ["LookupError", "TimeoutError"])
def test_what_a_programs_own_handler_raises_reaches_it(postgres, raised):
    program = f"""
        def handler(*_):
            raise {raised}("mine")

        db = thalweg.connect({{"db": sys.argv[1]}})
        db.sql("FROM native('db', 'SELECT 1')").fetchall()
        signal.signal(signal.SIGALRM, handler)
        signal.alarm(1)
        try:
            db.sql("FROM native('db', 'SELECT pg_sleep(30)::text')").fetchall()
        except {raised}:
            sys.exit()
        sys.exit("no error")
    """
    run(program, postgres.url)


def test_a_child_is_told_that_macros_stayed_behind():
    program = """
        db = thalweg.connect()
        db.sql("CREATE MACRO twice(n) AS 2 * n; CREATE VIEW v AS SELECT twice(1)")
        in_child(lambda: refused(lambda: db.sql("FROM v"), "none of its parent's macros"))
    """
    run(program)
