"""`asql`: the loop goes on meanwhile, and cancelling the task stops only that query."""

import asyncio
import time

import pytest

import thalweg
from tests.safety.waiting import eventually

SLEEPS = {"postgresql": "SELECT pg_sleep(60)::text AS z", "mysql": "SELECT sleep(60) AS z"}
ENDLESS = "SELECT max(hash(i)) FROM range(1000000000000) r(i)"


@pytest.fixture
def db(server, connect):
    server.execute("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
    return connect({"db": server})


@pytest.mark.parametrize(
    "sql",
    [
        "FROM db.t WHERE id >= $least ORDER BY id DESC",
        "SELECT id, id, row(id, NULL), hash(id)::UHUGEINT FROM db.t WHERE id >= $least ORDER BY 1",
        "SELECT i, TIMETZ '12:00:00+03', NULL FROM range($least, 5000) r(i) ORDER BY -i",
        "FROM db.t WHERE id < -$least",
    ],
)
def test_its_result_is_that_of_sql(db, sql):
    awaited, plain = asyncio.run(db.asql(sql, {"least": 2})), db.sql(sql, {"least": 2})
    assert (awaited.columns, awaited.types) == (plain.columns, plain.types)
    assert str(awaited) == str(plain)
    assert awaited.fetchall() == plain.fetchall()
    assert awaited.stats.rows_moved == plain.stats.rows_moved


def test_cancelling_stops_its_query_and_no_other(db, server, running, settles):
    async def main():
        sleeping = asyncio.create_task(db.asql(f"FROM native('db', '{SLEEPS[server.scheme]}')"))
        await asyncio.to_thread(eventually, lambda: running(server))
        other = await db.asql("SELECT sum(id) FROM db.t")
        assert not sleeping.done()
        sleeping.cancel()
        with pytest.raises(asyncio.CancelledError):
            await sleeping
        return other.fetchall()

    assert asyncio.run(main()) == [(6,)]
    settles(server)


@pytest.mark.parametrize("statement", [ENDLESS, f"INSERT INTO kept {ENDLESS}"])
@pytest.mark.parametrize("seconds", [0.001, 0.2])
def test_cancelling_stops_duckdb(connect, statement, seconds):
    async def main():
        await db.asql("CREATE TABLE kept (n UBIGINT)")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(db.asql(statement), seconds)
        return (await db.asql("FROM kept")).fetchall()

    db = connect({})
    assert asyncio.run(main()) == []


def test_all_its_work_and_its_errors_come_before_it_returns(connect):
    db, calls = connect({}), []
    db.create_function("noted", lambda n: calls.append(n) or n, ["BIGINT"], "BIGINT")
    result = asyncio.run(db.asql("SELECT noted(i) AS n FROM range(3) r(i)"))
    assert calls == [0, 1, 2]
    assert result.to_arrow().to_pydict() == {"n": calls}
    with pytest.raises(thalweg.DataError):
        asyncio.run(db.asql("SELECT if(i < 300000, '1', 'x')::INT FROM range(300001) r(i)"))


def test_a_timeout_ends_with_the_call(connect):
    db = connect({})
    with pytest.raises(thalweg.Cancelled, match="timeout"):
        asyncio.run(db.asql(ENDLESS, timeout=0.05))
    result = asyncio.run(db.asql("SELECT 1", timeout=1))
    time.sleep(1.1)
    assert result.fetchall() == [(1,)]


def test_in_a_transaction(connect):
    async def main():
        await db.asql("CREATE TABLE t (n INT); BEGIN")
        assert (await db.asql("INSERT INTO t VALUES (?)", [7])).rows_written == 1
        inside = await db.asql("FROM t")
        await db.asql("ROLLBACK")
        return inside.fetchall(), (await db.asql("FROM t")).fetchall()

    db = connect({})
    assert asyncio.run(main()) == ([(7,)], [])
