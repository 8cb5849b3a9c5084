"""A link that stays open but passes nothing."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Timer

import pytest

import thalweg
from testbed.proxy import Proxy
from tests.safety.test_stopping import ENDLESS, native
from tests.safety.waiting import PATIENCE, eventually

PHASES = ["login", "look-up", "listing", "begin", "fetch"]


@pytest.fixture
def proxy(server):
    server.execute(
        "CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1); CREATE TABLE u (id INTEGER)"
    )
    with Proxy(server) as proxy:
        yield proxy


def stalled(db, server, proxy, phase):
    """A call that waits on the link in this phase."""
    if phase != "login":
        db.sql("FROM db.t").fetchall()
    if phase == "fetch":
        result = db.sql(f"SELECT max(hash(s, n)) FROM {native(ENDLESS, server)}")
    proxy.stall()
    return {
        "login": lambda: db.sql("FROM db.t"),
        "look-up": lambda: db.sql("FROM db.u"),
        "listing": db.tables,
        "begin": lambda: db.sql("FROM db.t"),
        "fetch": lambda: result.fetchall(),
    }[phase]


@pytest.mark.parametrize("how", ["cancel", "close", "ctrl-c"])
@pytest.mark.parametrize("phase", PHASES)
def test_every_wait_can_be_stopped(server, proxy, connect, settles, phase, how):
    db = connect({"db": proxy}, max_connections=1, connect_timeout=600, memory_limit="64MB")
    call = stalled(db, server, proxy, phase)
    stop = {"cancel": db.cancel, "close": db.close}.get(how)
    stopping = Timer(0.3, stop or (lambda: os.kill(os.getpid(), signal.SIGINT)))
    with pytest.raises(thalweg.Cancelled if stop else KeyboardInterrupt):
        stopping.start()
        call()
    stopping.join(PATIENCE)
    assert not stopping.is_alive()
    proxy.resume()
    if how == "close":
        eventually(lambda: not proxy.links)
    else:
        assert db.sql("FROM db.t", timeout=PATIENCE).fetchall() == [(1,)]
    settles(server)


def test_timeouts_cost_no_connection_of_the_pool(proxy, connect):
    db = connect({"db": proxy}, max_connections=1, connect_timeout=600)
    for _ in range(3):
        assert db.sql("FROM db.t", timeout=PATIENCE).fetchall() == [(1,)]
        proxy.lose()
        # Long enough for the query to take the dead connection, or the next one would get it.
        with pytest.raises(thalweg.Cancelled, match=r"timeout of 1\.5 "):
            db.sql("FROM db.t", timeout=1.5)
    assert db.sql("FROM db.t", timeout=PATIENCE).fetchall() == [(1,)]


def test_one_timeout_finds_out_every_silent_connection(server, proxy, connect):
    db = connect({"db": proxy}, memory_limit="64MB")
    sleep = {"postgresql": "SELECT 1 FROM pg_sleep(0.3)", "mysql": "SELECT sleep(0.3)"}
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(db.sql, [f"FROM {native(sleep, server)}"] * 3))
    assert len(proxy.links) >= 3
    time.sleep(0.1)
    proxy.lose()
    with pytest.raises(thalweg.Cancelled):
        db.sql("FROM db.t", timeout=0.2)
    assert db.sql("FROM db.t", timeout=PATIENCE).fetchall() == [(1,)]


def test_a_stalled_source_holds_up_no_other(server, proxy, connect):
    db = connect({"stalled": proxy, "db": server}, connect_timeout=600)
    proxy.stall()
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(db.sql, "FROM stalled.t")
        eventually(lambda: proxy.links)
        assert db.sql("FROM db.t", timeout=PATIENCE).fetchall() == [(1,)]
        db.cancel()
        assert isinstance(waiting.exception(PATIENCE), thalweg.Cancelled)


def test_a_source_that_is_down_leaves_the_others_usable(server, proxy, sqlite, connect, caplog):
    sqlite.execute("CREATE TABLE kept (id INTEGER); INSERT INTO kept VALUES (7)")
    db = connect({"down": server.url + "_missing", "gone": "gone.sqlite", "up": sqlite})
    db.sql("CREATE TABLE own AS SELECT 1; DROP TABLE IF EXISTS absent")
    assert db.sql("SHOW TABLES").fetchall() == [("own",), ("up.kept",)]
    assert "tables of down are left out" in caplog.text
    assert db.sql("FROM kept, own").fetchall() == [(7, 1)]
    for sql in "FROM unknown", "SHOW TABLES FROM down":
        with pytest.raises(thalweg.SourceError, match="down"):
            db.sql(sql)
