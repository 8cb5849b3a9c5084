"""What `tests/safety` checks on the databases, where it applies to a cluster."""

import os
import signal
from threading import Timer

import pytest

import thalweg
from testbed.proxy import Proxy
from testbed.spark import LOOPBACK
from tests.safety.test_processes import run


class Endpoint:
    """A Connect server, as a proxy needs to know it."""

    def __init__(self, port, name=None):
        self.port, self.name, self.url = port, name, f"sc://{LOOPBACK}:{port}"


def test_a_table_is_read_by_one_statement(spark, numbers, connect):
    half = "(SELECT count(*) FROM src.numbers WHERE id % 2 = {} AND hash(id + 1) > 0)"
    sql = f"SELECT {half.format(0)} + {half.format(1)}"
    result = connect(spark.url).sql(sql, disabled_rules=["share_scans"])
    assert result.fetchall() == [(5000,)]
    sent = [sql for transfer in result.stats.transfers for sql in transfer.statements]
    assert sum("numbers" in sql for sql in sent) == 1


@pytest.mark.parametrize("how", ["timeout", "ctrl-c"])
@pytest.mark.parametrize("phase", ["look-up", "fetch"])
def test_a_wait_on_a_stalled_link_can_be_stopped(spark_server, numbers, connect, phase, how):
    sql = "SELECT count(*) FROM src.numbers"
    with Proxy(Endpoint(spark_server.port)) as proxy:
        db = connect(proxy.url, connect_timeout=600)
        if phase == "fetch":
            db.sql(sql).fetchall()
        proxy.stall()
        with pytest.raises(thalweg.Cancelled if how == "timeout" else KeyboardInterrupt):
            if how == "ctrl-c":
                Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            db.sql(sql, timeout=0.3 if how == "timeout" else None).fetchall()
        proxy.resume()
        assert db.sql(sql).fetchall() == [(5000,)]
        db.close()


def test_a_child_is_told_why_it_cannot_use_the_cluster(spark, numbers, monkeypatch):
    monkeypatch.setenv("GRPC_VERBOSITY", "ERROR")  # it remarks on every fork
    program = """
        db = thalweg.connect({"lake": sys.argv[1]})
        count = lambda: db.sql("SELECT count(*) FROM lake.numbers").fetchall()
        assert count() == [(5000,)]
        in_child(lambda: refused(count, "forked"))
        assert count() == [(5000,)]
    """
    run(program, spark.url)
