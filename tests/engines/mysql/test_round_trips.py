"""How many round trips a query takes, and that the checks which travel with it still hold."""

from contextlib import closing

import pytest

from testbed.proxy import Proxy
from tests.engines.fragments import engine_of, scan_of
from tests.engines.mysql.test_safety import account, eventually_idle
from thalweg.engines.interface import Request
from thalweg.engines.mysql.driver.address import parse
from thalweg.engines.mysql.driver.client import Driver
from thalweg.engines.mysql.driver.connection import MySqlConnection, Rejected
from thalweg.engines.sql.driver.lease import borrow
from thalweg.errors import SourceError, StaleCatalog

LOOKUP = "SELECT name FROM src.p WHERE id = 7"


@pytest.fixture
def proxy(people):
    with Proxy(people) as proxy:
        yield proxy


def trips(proxy, db, query):
    before = proxy.trips
    rows = db.sql(query).fetchall()
    return proxy.trips - before, rows


@pytest.mark.parametrize(
    ("query", "most", "count"),
    [
        (LOOKUP, 1, 1),
        ("SELECT id FROM src.p WHERE name IN ('a;b', 'n7')", 1, 1),
        ("SELECT b.name FROM src.p a JOIN src.p b ON b.n = a.kind WHERE a.id = 7", 1, 1),
        ("SELECT id, name FROM src.p", 1, 10_000),
        ("FROM native('src', 'SELECT '';'' AS mark')", 5, 1),  # two of them are not waited for
        ("SELECT min(day), max(day), max(ts) FROM src.p", 2, 1),
        ("SELECT id FROM src.p ORDER BY ts DESC LIMIT 20", 2, 20),
    ],
)
def test_a_warm_query(proxy, connect, query, most, count):
    db = connect(proxy.url, settings={"@tenant": "a;b"}, session={"time_zone": "Asia/Tokyo"})
    expected = db.sql(query).fetchall()
    taken, rows = trips(proxy, db, query)
    assert 1 <= taken <= most
    assert (rows, len(rows)) == (expected, count)


@pytest.mark.parametrize("spelling", [str.lower, str.upper])
def test_a_first_query_on_many_tables(people, mysql, connect, spelling):
    rows = f"SELECT id, kind FROM {people.name}.p WHERE id < 3000"
    mysql.execute(
        f"CREATE TABLE keyed (id INT PRIMARY KEY) {rows}; CREATE TABLE heap {rows};"
        f"CREATE TABLE parted (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2 {rows};"
        "CREATE TABLE wide (id INT, x DECIMAL(65, 30)); INSERT INTO wide VALUES (7, 1.5);"
        "CREATE VIEW shown AS SELECT id FROM wide; ANALYZE TABLE keyed, heap, parted"
    )
    tables = map(spelling, ["keyed", "heap", "parted", "wide", "shown"])
    query = " UNION ALL ".join(f"SELECT id FROM src.{table} WHERE id = 7" for table in tables)
    with Proxy(mysql) as proxy:
        url = f"{proxy.url}?ssl-mode=disabled"
        for _ in range(2):  # the first may take longer, until the server has cached the password
            before = proxy.trips
            Driver(parse("src", url), timeout=60).cut()
        to_log_in = proxy.trips - before
        taken, found = trips(proxy, connect(url), query)
    assert found == [(7,)] * 5
    assert taken - to_log_in <= 5


def test_the_server_finds_a_name_in_another_case(mysql, connect):
    mysql.execute(
        "CREATE TABLE Ab (x INT); CREATE TABLE AB (y INT); CREATE TABLE Äc (z INT);"
        "CREATE TABLE gone (x INT); CREATE VIEW broken AS SELECT x FROM gone; DROP TABLE gone"
    )
    engine = engine_of(connect(mysql.url))
    found = {name: engine.table(name) for name in ("Ab", "AB", "ab", "äC")}
    assert [found[name].path[1] for name in ("Ab", "AB", "äC")] == ["Ab", "AB", "Äc"]
    assert found["ab"].path[1] in ("Ab", "AB")
    assert engine.table("Ab ") is engine.table("absent") is None
    with pytest.raises(SourceError, match="broken"):
        engine.table("broken")


def test_no_statement_runs_after_a_setting_has_failed(mysql, connect):
    engine = engine_of(connect(mysql.url, settings={"lock_wait_timeout": "never"}))
    with borrow(engine.pool, lambda *_: None) as connection:
        with pytest.raises(Rejected, match="lock_wait_timeout"):
            connection.begin(statements=["SET @ran = 1"])
        assert connection.rows("SELECT @ran") == [(None,)]


def test_a_statement_cannot_bring_a_second_one(mysql, connect):
    with borrow(engine_of(connect(mysql.url)).pool, MySqlConnection.begin) as connection:
        with pytest.raises(Rejected, match="syntax"):
            connection.rows("SELECT 1; SET @ran = 1")
        assert connection.rows("SELECT @ran, 'é;'") == [(None, "é;")]


def test_the_transaction_ends_with_its_last_statement(proxy, people, connect):
    db = connect(proxy.url)
    assert db.sql(LOOKUP).fetchall() == [("n7",)]
    proxy.stall()
    assert eventually_idle(people)


@pytest.mark.parametrize("limit", [0, 1])
def test_a_stale_statement_is_not_waited_for(mysql, connect, limit):
    mysql.execute("CREATE TABLE p (x INT); INSERT INTO p VALUES (1)")
    db = connect(account(mysql, limit=limit)[0])
    engine = engine_of(db)
    table = engine.table("p")
    endless, _ = scan_of(engine.native("SELECT sleep(600) AS x"))
    mysql.execute("ALTER TABLE p ADD COLUMN y INT")
    with closing(engine.snapshot([table])) as query, pytest.raises(StaleCatalog):
        next(query.fetch(Request(endless, endless.columns, last=True)).parts[0].batches())
    assert db.sql("FROM src.p", timeout=20).fetchall() == [(1, None)]
    assert eventually_idle(mysql)


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE p ADD COLUMN y INT",
        "ALTER TABLE p MODIFY x VARCHAR(5)",
        "ALTER TABLE p ADD UNIQUE (x)",
        "ALTER TABLE p ENGINE = MyISAM",
        "RENAME TABLE p TO q; CREATE VIEW p AS SELECT * FROM q",
        f"INSERT INTO p (x) VALUES {', '.join(['(1)'] * 500)}; ANALYZE TABLE p",
    ],
    ids=lambda change: change[:30],
)
def test_a_signature_shows_a_change_but_not_a_new_row(mysql, connect, change):
    mysql.execute("CREATE TABLE p (id INT PRIMARY KEY AUTO_INCREMENT, x INT)")
    db = connect(mysql.url)
    assert db.sql("FROM src.p").fetchall() == []
    planned = engine_of(db).table("p")
    mysql.execute("INSERT INTO p (x) VALUES (5)")
    assert db.sql("FROM src.p").fetchall() == [(1, 5)]
    assert engine_of(db).table("p") is planned
    mysql.execute(change)
    assert db.sql("SELECT id FROM src.p WHERE id = 1").fetchall() == [(1,)]
    assert engine_of(db).table("p") is not planned


def test_a_change_of_grants_is_noticed(mysql, connect):
    mysql.execute("CREATE TABLE p (a INT, b INT); INSERT INTO p VALUES (1, 2)")
    url, name = account(mysql, "SELECT, DELETE")
    db = connect(url)
    for change, row in [
        ("DO 0", (1, 2)),
        (f"REVOKE SELECT ON p FROM {name}; GRANT SELECT (a) ON p TO {name}", (1,)),
        (f"GRANT SELECT (b) ON p TO {name}", (1, 2)),
    ]:
        mysql.execute(change)
        assert [db.sql("FROM src.p").fetchall() for _ in range(2)] == [[row]] * 2


def test_a_connection_that_died_while_idle_is_replaced(proxy, connect):
    db = connect(proxy.url)
    for _ in range(2):
        assert db.sql(LOOKUP).fetchall() == [("n7",)]
        proxy.cut()
