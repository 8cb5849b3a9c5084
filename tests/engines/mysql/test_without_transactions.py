"""A table without transactions is read by one statement, so a query sees one state of it."""

import json
import threading
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
import pytest

import thalweg
from tests.engines.fragments import engine_of
from thalweg.engines.mysql.snapshot import MySqlSnapshot

ROWS, TOTAL = 2_000, 200_000
RUNS = 15

# Each gives the total of all balances, from two reads of the table. No source runs `hash`.
TWO_READS = {
    "subqueries": "SELECT (SELECT sum(balance) FROM {t} WHERE id % 2 = 0 AND hash(id) > 0)"
    " + (SELECT sum(balance) FROM {t} WHERE id % 2 = 1 AND hash(id) > 0)",
    "a CTE": "WITH c AS NOT MATERIALIZED (FROM {t} WHERE hash(id) > 0)"
    " SELECT sum(balance) FROM (FROM c WHERE id % 2 = 0 UNION ALL FROM c WHERE id % 2 = 1)",
    "a join": "SELECT sum(a.balance + b.balance) FROM {t} a JOIN {t} b"
    " ON hash(a.id + 1) = hash(b.id + 0) WHERE a.id % 2 = 1",
}


def accounts(database, storage):
    database.execute(
        f"CREATE TABLE accounts (id INT PRIMARY KEY, balance INT NOT NULL) ENGINE = {storage};"
        f"INSERT INTO accounts VALUES {', '.join(f'({n + 1}, 100)' for n in range(ROWS))};"
        "CREATE VIEW shown AS SELECT * FROM accounts"
    )


@contextmanager
def writer(database):
    """Moves money from the odd accounts to the even ones, in statements that keep the total."""
    done = threading.Event()
    moves = "UPDATE accounts SET balance = balance + 1 - 2 * (id % 2);" * 20

    def write():
        while not done.is_set():
            database.execute(moves)

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert database.execute("SELECT balance > 100 FROM accounts WHERE id = 2") == [(1,)]


def statements(result):
    return [sql for move in result.stats.transfers for sql in move.statements]


def assert_one_state(database, db, sql, **hints):
    with writer(database):
        for _ in range(RUNS):
            result = db.sql(sql, **hints)
            assert result.fetchall() == [(TOTAL,)]
    assert len(statements(result)) == 1
    return result


@pytest.mark.parametrize("storage", ["MyISAM", "Aria", "MEMORY"])
@pytest.mark.parametrize("query", TWO_READS)
def test_two_reads_see_one_state(server, mysql, connect, storage, query):
    accounts(mysql, storage if server.is_mariadb or storage != "Aria" else "MyISAM")
    sql = TWO_READS[query].format(t="src.accounts")
    assert_one_state(mysql, connect(mysql.url), sql, disabled_rules=["share_scans"])


@pytest.mark.parametrize("table", ["src.shown", "native('src', 'SELECT * FROM accounts')"])
def test_a_view_may_hide_such_a_table(mysql, connect, table):
    accounts(mysql, "MyISAM")
    sql = TWO_READS["subqueries"].format(t=table)
    assert_one_state(mysql, connect(mysql.url), sql, disabled_rules=["share_scans"])


def test_two_spellings_are_one_table(mysql, connect):
    accounts(mysql, "MyISAM")
    sql = TWO_READS["a join"].replace("{t}", "src.ACCOUNTS", 1)
    assert_one_state(mysql, connect(mysql.url), sql.format(t=f"src.{mysql.name}.accounts"))


def test_keys_do_not_go_in_batches(mysql, connect, monkeypatch):
    accounts(mysql, "MyISAM")
    db = connect(mysql.url)
    engine = engine_of(db)
    monkeypatch.setattr(type(engine), "profile", replace(engine.profile, max_shipped_values=100))
    db.register("wanted", pa.table({"id": pa.array(range(1, 301), pa.int32())}))
    rest = 100 * (ROWS - 300)
    sql = f"SELECT sum(balance) + {rest} FROM src.accounts JOIN wanted USING (id)"
    result = assert_one_state(mysql, db, sql, pushdown="most", pin={"join": "duckdb"})
    assert [move.movement for move in result.stats.transfers] == ["keys", "fetch"]


def test_a_statement_that_cannot_be_sent_falls_back_on_one_read(mysql, connect, monkeypatch):
    accounts(mysql, "MyISAM")
    db = connect(mysql.url)
    sql = (
        "SELECT sum(a.balance + b.balance) FROM src.accounts a JOIN src.accounts b"
        " ON a.id + 1 = b.id WHERE a.id % 2 = 1"
    )
    whole = db.sql(sql, pushdown="most")
    assert whole.fetchall() == [(TOTAL,)]
    write = MySqlSnapshot._statements

    def too_long_if_joined(snapshot, request):
        snapshot.max_statement_bytes = 10 if len(request.leaves) > 1 else None
        return write(snapshot, request)

    monkeypatch.setattr(MySqlSnapshot, "_statements", too_long_if_joined)
    result = assert_one_state(mysql, db, sql, pushdown="most")
    assert "JOIN" in statements(whole)[0]
    assert "JOIN" not in statements(result)[0]


def test_an_indexed_self_join_still_goes_whole_to_the_server(mysql, connect):
    accounts(mysql, "MyISAM")
    sql = "SELECT b.id FROM src.accounts a JOIN src.accounts b ON b.id = a.balance WHERE a.id = 7"
    result = connect(mysql.url).sql(sql)
    assert (result.fetchall(), result.stats.rows_moved) == ([(100,)], 1)


def test_no_alternative_plan_reads_twice(mysql, connect):
    accounts(mysql, "MyISAM")
    sql = "SELECT b.id FROM src.accounts a JOIN src.accounts b ON b.id = a.balance WHERE a.id = 7"
    for plan in connect(mysql.url).explain(sql).alternatives(20):
        result = plan.run()
        assert result.fetchall() == [(100,)]
        assert len(statements(result)) == 1


def test_a_change_of_storage_engine_is_noticed(mysql, connect):
    accounts(mysql, "InnoDB")
    db, sql = connect(mysql.url), TWO_READS["subqueries"].format(t="src.accounts")
    result = db.sql(sql, disabled_rules=["share_scans"])
    assert (result.fetchall(), len(statements(result))) == ([(TOTAL,)], 2)
    mysql.execute("ALTER TABLE accounts ENGINE = MyISAM")
    result = db.sql(sql, disabled_rules=["share_scans"])
    assert (result.fetchall(), len(statements(result))) == ([(TOTAL,)], 1)


def test_a_dump_records_it_and_an_older_one_opens(mysql, connect):
    accounts(mysql, "MyISAM")
    sql = TWO_READS["subqueries"].format(t="src.accounts")
    plan = connect(mysql.url).explain(sql, disabled_rules=["share_scans"])
    assert str(thalweg.replay(plan.dump())) == str(plan)
    document = json.loads(plan.dump())
    del document["engines"]["src"]["tables"][0]["table"]["Table"]["transactional"]
    assert str(thalweg.replay(json.dumps(document))).count("Scan") == 2
