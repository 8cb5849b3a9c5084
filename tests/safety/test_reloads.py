"""Tables that are truncated, swapped or altered by another client while they are read."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from threading import Event

import pytest

import thalweg
from tests.safety.waiting import PATIENCE, blocked_clients, eventually, until_blocked
from thalweg.extend import CostModel

ROWS = 1000
FILL = f"SELECT g, 1 FROM generate_series(1, {ROWS}) g"
PARTITIONED = """
    CREATE TABLE t (id int, amount int) PARTITION BY HASH (id);
    CREATE TABLE p0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE p1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)"""
PLAIN = "CREATE TABLE t (id int, amount int)"
CHILD = "CREATE TABLE parent (id int, amount int); CREATE TABLE t () INHERITS (parent)"
RELOAD = f"TRUNCATE t; INSERT INTO t {FILL}"
RELOAD_PARTITION = "CREATE TEMP TABLE kept AS TABLE p1; TRUNCATE p1; INSERT INTO p1 TABLE kept"
RELOAD_PARTITION += "; DROP TABLE kept"
ON_COLUMNS = "REVOKE SELECT ON {0} FROM reader; GRANT SELECT (id, amount) ON {0} TO reader"
VIEW = "CREATE VIEW v AS TABLE t"
FUNCTION = """
    CREATE FUNCTION rows_of_t() RETURNS SETOF t LANGUAGE plpgsql
    AS 'BEGIN RETURN QUERY SELECT * FROM t; END'; CREATE VIEW v AS SELECT * FROM rows_of_t()"""
CASES = {  # the tables, what else is defined, what is read, and the reload
    "table": (PLAIN, "", "db.t", RELOAD),
    "grant on columns": (PLAIN, ON_COLUMNS.format("t"), "db.t", RELOAD),
    "view": (PLAIN, VIEW, "db.v", RELOAD),
    "view, grant on columns": (PLAIN, f"{VIEW}; {ON_COLUMNS.format('v')}", "db.v", RELOAD),
    "view of partitions": (PARTITIONED, VIEW, "db.v", RELOAD_PARTITION),
    "partition": (PARTITIONED, "REVOKE ALL ON p0, p1 FROM reader", "db.t", RELOAD_PARTITION),
    "child": (CHILD, "", "db.parent", RELOAD),
    "policy": (
        PLAIN,
        "CREATE TABLE u AS TABLE t; ALTER TABLE u ENABLE ROW LEVEL SECURITY;"
        "CREATE POLICY listed ON u USING (id IN (SELECT id FROM t))",
        "db.u",
        RELOAD,
    ),
    "materialized view": (
        PLAIN,
        "CREATE MATERIALIZED VIEW m AS TABLE t; CREATE VIEW v AS TABLE m",
        "db.v",
        "REFRESH MATERIALIZED VIEW m",
    ),
    "native": (PLAIN, "", "native('db', 'TABLE t')", RELOAD),
    "native, swapped": (
        PLAIN,
        "",
        "native('db', 'TABLE t')",
        "CREATE TABLE new AS TABLE t; DROP TABLE t; ALTER TABLE new RENAME TO t",
    ),
    "rewritten": (PLAIN, VIEW, "db.v", "ALTER TABLE t SET UNLOGGED; ALTER TABLE t SET LOGGED"),
    "function": (PLAIN, FUNCTION, "db.v", RELOAD),
}


def prepared(postgres, connect, case):
    tables, more, name, reload = CASES[case]
    postgres.execute(f"{tables}; INSERT INTO t {FILL}; {more}")
    db = connect({"db": postgres}, timeout=PATIENCE)
    return lambda: db.sql(f"SELECT sum(amount) FROM {name}").fetchall(), reload


@pytest.mark.parametrize("is_first_query", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_query_that_meets_a_reload_sees_every_row(postgres, connect, case, is_first_query):
    total, reload = prepared(postgres, connect, case)
    assert is_first_query or total() == [(ROWS,)]
    with ThreadPoolExecutor() as threads, postgres.connect() as loader:
        for _ in range(2):  # a table that was caught out once is locked in another way
            loader.execute(f"BEGIN; {reload}")
            reading = threads.submit(total)
            until_blocked(postgres)
            loader.execute("COMMIT")
            assert reading.result() == [(ROWS,)]


RANGES = """
    CREATE TABLE top (id int, amount int) PARTITION BY RANGE (id);
    CREATE TABLE t PARTITION OF top FOR VALUES FROM (0) TO (9999) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (500);
    CREATE TABLE rest PARTITION OF t DEFAULT"""
MERGE = "ALTER TABLE t DETACH PARTITION low; INSERT INTO t TABLE low"
MOVES = {  # the tables, what is read, and a change that moves its rows to another table
    "partition": (RANGES, "t", MERGE),
    "dropped subpartition": (RANGES, "top", f"{MERGE}; DROP TABLE low"),
    "child": (CHILD, "parent", "INSERT INTO parent TABLE t; ALTER TABLE t NO INHERIT parent"),
    "view under a view": (
        f"{PLAIN}; {VIEW}; CREATE TABLE u (LIKE t); CREATE VIEW outer_view AS TABLE v",
        "outer_view",
        "INSERT INTO u TABLE t; CREATE OR REPLACE VIEW v AS TABLE u",
    ),
}


@pytest.mark.parametrize("case", MOVES)
def test_rows_that_move_as_a_definition_changes_are_not_missed(postgres, connect, case):
    tables, name, move = MOVES[case]
    postgres.execute(f"{tables}; INSERT INTO t {FILL}")
    db = connect({"db": postgres}, timeout=PATIENCE)

    def total():
        return db.sql(f"SELECT sum(amount) FROM db.{name}").fetchall()

    with ThreadPoolExecutor() as threads, postgres.connect() as mover:
        mover.execute(f"BEGIN; {move}; ROLLBACK")  # which leaves its mark on the catalog's rows
        assert total() == [(ROWS,)]
        mover.execute(f"BEGIN; {move}")
        reading = threads.submit(total)
        until_blocked(postgres)
        mover.execute("COMMIT")
        assert reading.result() == [(ROWS,)]


def test_a_concurrent_detach_disturbs_no_reader(postgres, connect):
    postgres.execute(f"""{PARTITIONED}; INSERT INTO t {FILL};
        CREATE VIEW v AS SELECT * FROM p0 UNION ALL SELECT * FROM p1;
        CREATE VIEW wide AS SELECT repeat('x', 100000) || id FROM t""")
    db = connect({"db": postgres}, timeout=PATIENCE, memory_limit="200MB")
    with ThreadPoolExecutor() as threads, db.sql("FROM db.wide") as half_read:
        detaching = threads.submit(
            postgres.execute, "ALTER TABLE t DETACH PARTITION p1 CONCURRENTLY"
        )
        until_blocked(postgres)
        assert db.sql("SELECT sum(amount) FROM db.v").fetchall() == [(ROWS,)]
        assert sum(1 for _ in half_read) == ROWS
        detaching.result(PATIENCE)


@pytest.mark.parametrize("case", ["table", "view", "view of partitions", "partition", "child"])
def test_reloads_without_a_pause_starve_no_query(postgres, connect, case):
    total, reload = prepared(postgres, connect, case)
    done = Event()

    def load():
        with postgres.connect() as loader:
            while not done.is_set():
                loader.execute(f"BEGIN; {reload}; COMMIT")

    with ThreadPoolExecutor() as threads:
        loading = threads.submit(load)
        try:
            assert [total() for _ in range(20)] == [[(ROWS,)]] * 20
        finally:
            done.set()
        loading.result()


def test_a_partition_that_is_not_read_is_not_waited_for(postgres, connect):
    postgres.execute("""
        CREATE TABLE t (id int) PARTITION BY LIST (id);
        CREATE TABLE p0 PARTITION OF t FOR VALUES IN (0);
        CREATE TABLE p1 PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (0), (1)""")
    db = connect({"db": postgres}, timeout=PATIENCE)
    assert len(db.sql("FROM db.t").fetchall()) == 2
    with postgres.connect() as maintenance:
        maintenance.execute("BEGIN; LOCK p0")
        assert db.sql("FROM db.t WHERE id = 1").fetchall() == [(1,)]


def gated(db, table):
    """A query that reads a table, waits in DuckDB until it is let go, and reads it again."""
    reached, released = Event(), Event()

    def gate(value: int) -> int:
        reached.set()
        released.wait(PATIENCE)
        return value

    db.create_function("gate", gate)
    keys = f"SELECT gate(min(id)) FROM {table[0]} UNION ALL SELECT max(id) FROM {table[0]}"
    sql = f"SELECT sum(amount) FROM {table[1]} WHERE id IN ({keys})"
    return lambda: db.sql(sql, pushdown="most").fetchall(), reached, released


@pytest.mark.parametrize("second_name", ["db", "again"])
def test_a_waiting_change_of_one_partition_is_no_deadlock(postgres, connect, second_name):
    postgres.execute(f"""{PARTITIONED};
        INSERT INTO t SELECT g, 1 FROM generate_series(1, 200000) g; CREATE INDEX ON t (id); ANALYZE
    """)
    db = connect({"db": postgres, "again": postgres}, timeout=PATIENCE)
    query, reached, released = gated(db, ["db.t", f"{second_name}.t"])
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(query)
        assert reached.wait(PATIENCE)
        altering = threads.submit(postgres.execute, "ALTER TABLE p1 ALTER amount SET DEFAULT 1")
        until_blocked(postgres)
        released.set()
        assert reading.result() == [(2,)]
        altering.result(PATIENCE)


def test_a_partition_attached_between_two_reads_is_in_both_or_neither(postgres, connect):
    postgres.execute("""
        CREATE TABLE t (id int, amount int) PARTITION BY LIST (amount);
        CREATE TABLE p1 PARTITION OF t FOR VALUES IN (1); CREATE INDEX ON t (id);
        INSERT INTO t SELECT g, 1 FROM generate_series(1, 100000) g;
        CREATE TABLE p10 AS SELECT g AS id, 10 AS amount FROM generate_series(0, 1) g; ANALYZE""")
    query, reached, released = gated(connect({"db": postgres}), ["db.t", "db.t"])
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(query)
        assert reached.wait(PATIENCE)
        postgres.execute("ALTER TABLE t ATTACH PARTITION p10 FOR VALUES IN (10)")
        released.set()
        assert reading.result() in ([(1 + 1,)], [(10 + 1,)])  # and not the 12 of a mixture


@pytest.mark.parametrize("name", ["parent", "t"])
def test_a_child_added_between_two_reads_is_in_both_or_neither(postgres, connect, name):
    postgres.execute(f"""{CHILD}; CREATE INDEX ON t (id);
        INSERT INTO t SELECT g, 1 FROM generate_series(1, 100000) g;
        CREATE TABLE late AS SELECT g AS id, 10 AS amount FROM generate_series(0, 1) g; ANALYZE""")
    query, reached, released = gated(connect({"db": postgres}), [f"db.{name}"] * 2)
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(query)
        assert reached.wait(PATIENCE)
        postgres.execute(f"ALTER TABLE late INHERIT {name}")
        released.set()
        assert reading.result() in ([(1 + 1,)], [(10 + 1,)])


def is_queued(server, statement):
    """Whether a statement came to wait behind the one client that was blocked already."""
    eventually(lambda: statement.done() or blocked_clients(server) >= 2)
    return not statement.done()


def test_two_names_for_one_server_do_not_wait_on_each_other(server, connect):
    server.execute(
        "CREATE TABLE t (id INTEGER); CREATE TABLE u (id INTEGER);"
        "INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)"
    )
    db = connect({"a": server, "b": server}, timeout=PATIENCE)
    sql = "SELECT count(*) FROM a.t, a.u, b.t AS again"
    assert db.sql(sql).fetchall() == [(1,)]
    lock, unlock = ("LOCK TABLES u WRITE", "UNLOCK TABLES")
    if server.scheme == "postgresql":
        lock, unlock = ("BEGIN; LOCK u", "COMMIT")
    with ThreadPoolExecutor() as threads, closing(server.connect()) as holder:
        holder.cursor().execute(lock)
        reading = threads.submit(lambda: db.sql(sql).fetchall())
        # The query lets go of t whenever its wait runs out, so an ALTER may pass with no wait.
        for attempt in range(20):
            until_blocked(server)  # a holds t, and waits for u
            altering = threads.submit(server.execute, f"ALTER TABLE t ADD x{attempt} INTEGER")
            if is_queued(server, altering):
                break
        else:
            pytest.fail("No ALTER had to wait for the query")
        holder.cursor().execute(unlock)
        assert reading.result() == [(1,)]
        altering.result(PATIENCE)


def test_a_migration_of_two_servers_is_not_held_up(postgres, mysql, connect):
    for database in postgres, mysql:
        database.execute("CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1)")
    db = connect({"a": postgres, "b": mysql}, timeout=PATIENCE)
    sql = "SELECT count(*) FROM a.t, b.t AS other"
    assert db.sql(sql).fetchall() == [(1,)]
    with ThreadPoolExecutor() as threads, closing(mysql.connect()) as migration:
        migration.cursor().execute("LOCK TABLES t WRITE")
        reading = threads.submit(lambda: db.sql(sql).fetchall())
        until_blocked(mysql)
        postgres.execute("BEGIN; LOCK t; COMMIT")
        migration.cursor().execute("UNLOCK TABLES")
        assert reading.result() == [(1,)]


@pytest.mark.parametrize("name", ["t", "v"])
def test_a_table_swapped_in_on_mysql_is_read_whole(mysql, connect, name):
    mysql.execute(
        "CREATE TABLE gate (id INT); INSERT INTO gate VALUES (1); CREATE TABLE t (id INT);"
        "INSERT INTO t VALUES (1), (2); CREATE TABLE staged LIKE t;"
        "CREATE VIEW v AS SELECT * FROM t"
    )
    db = connect({"db": mysql}, timeout=PATIENCE)
    sql = f"SELECT count(*) FROM db.gate, db.{name}"
    assert db.sql(sql).fetchall() == [(2,)]
    with ThreadPoolExecutor() as threads, closing(mysql.connect()) as holder:
        holder.cursor().execute("LOCK TABLES gate WRITE")
        reading = threads.submit(lambda: db.sql(sql).fetchall())
        until_blocked(mysql)
        mysql.execute("INSERT INTO staged VALUES (1), (2); RENAME TABLE t TO old, staged TO t")
        holder.cursor().execute("UNLOCK TABLES")
        assert reading.result() == [(2,)]


def test_a_sqlite_file_copied_over_in_mid_read_is_an_error(sqlite, connect):
    sqlite.execute(
        "CREATE TABLE t (x REAL, s TEXT); WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n"
        " LIMIT 60000) INSERT INTO t SELECT i, printf('%500s', 'old') FROM n"
    )
    newer = sqlite.path.read_bytes().replace(b" old", b" new")
    result = connect({"db": sqlite}, memory_limit="64MB").sql("FROM db.t")
    with sqlite.path.open("r+b") as file:
        file.write(newer)
    with pytest.raises(thalweg.SourceError, match="overwritten"):
        result.to_arrow()


def test_a_value_that_appears_while_a_pivot_is_planned_gets_its_column(database, connect):
    database.execute(
        "CREATE TABLE t (k INTEGER, amount INTEGER); INSERT INTO t VALUES (1, 5), (1, 5)"
    )
    plans = count()

    class Meddling(CostModel):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            if next(plans) == 1:  # the values have been found, and the query is being planned
                database.execute("UPDATE t SET k = 2")

    db = connect({"db": database}, cost_model=Meddling)
    result = db.sql("FROM (PIVOT db.t ON k USING sum(amount))")
    assert (result.columns, result.fetchall()) == (["2"], [(10,)])
