"""Where a plan says "by index" or "stops early", the server does not read the table."""

import re

import pytest

import thalweg
from thalweg.algebra.relations import Scan

ROWS = 30_000
EVENTS = f"""
    SELECT i AS id, i % 30 AS customer, ['new', 'paid', 'void'][i % 3 + 1] AS status,
        TIMESTAMP '2020-01-01' + to_hours(i * 7919 % {ROWS} // 2) AS required,
        CASE WHEN i % 50 <> 7 THEN required END AS ts, ts::DATE AS day, ts::TIMESTAMPTZ AS tz,
        nullif(i * 7919 % {ROWS}, 5) AS n, (n / 100)::DECIMAL(9, 2) AS price,
        CASE WHEN i < 5 THEN required END AS seldom, NULL::TIMESTAMP AS never,
        required AS unindexed, repeat('x', 60) AS filler
    FROM range({ROWS}) t(i)"""
KEYS = ["required", "ts", "day", "tz", "n", "price"]
NOT_NULL = {
    "postgres": "ALTER TABLE events ALTER required SET NOT NULL",
    "mysql": "ALTER TABLE events MODIFY required DATETIME NOT NULL; ANALYZE TABLE events",
    "oracle_mysql": "ALTER TABLE events MODIFY required DATETIME NOT NULL; ANALYZE TABLE events",
    "sqlite": "UPDATE events SET ts = replace(ts, ' ', 'T') WHERE id % 2",  # sorts otherwise
}
ENGINES = list(NOT_NULL)
BY_KEY = [
    "SELECT max({0}) FROM src.events",
    "SELECT min({0}), max({0}), max(id) FROM src.events",
    "SELECT {0}, filler FROM src.events ORDER BY {0} DESC LIMIT 20",
    "SELECT id, filler FROM src.events ORDER BY {0} DESC, id LIMIT 20 OFFSET 15",
    "SELECT id, filler FROM src.events ORDER BY {0}, id DESC LIMIT 1",
]
CLAIMED = [
    *(query.format(key) for query in BY_KEY for key in KEYS),
    "SELECT id, filler FROM src.events ORDER BY id DESC LIMIT 20",
    "SELECT id, filler FROM src.events WHERE customer = 8 ORDER BY ts DESC, id LIMIT 20",
    "SELECT tz, filler FROM src.events WHERE status = 'paid' ORDER BY tz DESC LIMIT 20",
    "SELECT max(ts) FROM src.events WHERE customer = 8",
    "SELECT id, filler FROM src.events WHERE ts < '2021-01-01' ORDER BY ts DESC, id LIMIT 20",
    "SELECT id, filler FROM src.events WHERE n > 9000 ORDER BY ts DESC, id LIMIT 20",
    "SELECT id, filler FROM src.events WHERE ts = (SELECT max(ts) FROM src.events)",
    "SELECT id, name FROM src.events JOIN src.customers USING (customer) ORDER BY ts, id LIMIT 9",
    "SELECT b.filler FROM src.events a JOIN src.events b ON b.ts = a.required WHERE a.id < 9",
]


def load(pair, engine):
    pair.oracle.execute("SET TimeZone = 'UTC'")
    indexes = [*KEYS, "seldom", "never", ["customer", "ts"], ["status", "tz"]]
    pair.load("events", EVENTS, primary_key=["id"], indexes=indexes)
    customers = "SELECT i AS customer, 'c' || i AS name FROM range(30) t(i)"
    pair.load("customers", customers, primary_key=["customer"])
    pair.database.execute(NOT_NULL[engine])
    pair.connect("America/New_York")


def rows_read_by_postgres(database, statement):
    [[[explained]]] = database.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}")
    nodes = [explained["Plan"]]
    for node in nodes:
        nodes += node.get("Plans", [])
    return sum(
        (node["Actual Rows"] + node.get("Rows Removed by Filter", 0)) * node["Actual Loops"]
        for node in nodes
        if "Relation Name" in node
    )


def rows_read_by_mysql(database, statement):
    counters = database.execute(f"{statement}; SHOW SESSION STATUS LIKE 'Handler_read%'")
    return sum(int(count) for _, count in counters)


def rows_read_by_sqlite(database, statement):
    """It counts only instructions, and a row takes at least three."""
    connection, steps = database.connect(), []
    for name in set(re.findall(r"thalweg_\w+(?=\()", statement)):
        connection.create_function(name, -1, lambda value, *_: value.replace("T", " ")[:19])
    connection.set_progress_handler(lambda: steps.append(1), 30)
    connection.execute(statement).fetchall()
    connection.close()
    return len(steps)


ROWS_READ = {
    "postgres": rows_read_by_postgres,
    "mysql": rows_read_by_mysql,
    "oracle_mysql": rows_read_by_mysql,
    "sqlite": rows_read_by_sqlite,
}


def claims_an_index(pair, sql):
    steps = pair.db.explain(sql).physical.root.walk()
    scans = [step for step in steps if isinstance(step.operator, Scan)]
    return any(step.subsumed and step.operator.table.name == "src.events" for step in scans)


@pytest.mark.parametrize("sql", CLAIMED)
@pytest.mark.parametrize("engine", ENGINES)
def test_the_server_reads_few_rows(pair_on, engine, sql):
    pair = pair_on(engine, load)
    assert claims_an_index(pair, sql)
    for statement in pair.sent(sql):
        assert ROWS_READ[engine](pair.database, statement) < ROWS / 20, statement


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT max(unindexed) FROM src.events",
        "SELECT id FROM src.events ORDER BY unindexed DESC, id LIMIT 20",
        "SELECT id FROM src.events ORDER BY ts DESC NULLS FIRST, id LIMIT 20",
        "SELECT id FROM src.events ORDER BY status, id LIMIT 20",
    ],
)
@pytest.mark.parametrize("engine", ENGINES)
def test_no_index_is_claimed_where_the_server_must_scan(pair_on, engine, sql):
    pair = pair_on(engine, load)
    assert not claims_an_index(pair, sql)
    pair.check(sql)


@pytest.mark.parametrize("query", BY_KEY)
@pytest.mark.parametrize("key", ["seldom", "never"])
@pytest.mark.parametrize("engine", ENGINES)
def test_nulls_make_up_for_too_few_values(pair_on, engine, key, query):
    pair_on(engine, load).check(query.format(key))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_total_is_computed_in_the_source(pair_on, engine):
    for total in "count(*)", "count(n)", "sum(n)":
        assert pair_on(engine, load).check(f"SELECT {total} FROM src.events").rows_moved < 5


def test_an_infinite_time_gives_no_cutoff(postgres):
    postgres.execute("""
        CREATE TABLE t AS SELECT i AS id, timestamp '2020-01-01' + i * interval '1 hour' AS ts
        FROM generate_series(1, 20000) AS i;
        UPDATE t SET ts = 'infinity' WHERE id < 4; CREATE INDEX ON t (ts); ANALYZE t""")
    with thalweg.connect({"src": postgres.url}) as db:
        assert db.sql("SELECT id FROM src.t ORDER BY ts DESC, id LIMIT 2").fetchall() == [
            (1,),
            (2,),
        ]


def test_a_zero_date_is_not_the_earliest(mysql):
    mysql.execute("""
        SET sql_mode = ''; CREATE TABLE t (id INT, day DATE NOT NULL, KEY (day));
        INSERT INTO t SELECT seq, IF(seq < 9, '0000-00-00', DATE '2000-01-01' + INTERVAL seq DAY)
        FROM seq_1_to_9000; ANALYZE TABLE t""")
    with thalweg.connect({"src": mysql.url}) as db:
        assert db.sql("SELECT id FROM src.t ORDER BY day LIMIT 2").fetchall() == [(9,), (10,)]
        assert db.sql("SELECT min(day)::TEXT FROM src.t").fetchall() == [("2000-01-10",)]
