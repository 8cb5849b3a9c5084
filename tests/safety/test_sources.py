"""What a source is sent, and what a query sees of it."""

import logging
from contextlib import closing
from dataclasses import replace
from threading import Event, Thread

import duckdb
import pyarrow as pa
import pytest

import thalweg
from testbed.databases import READER_PASSWORD

ACCOUNTS = duckdb.sql("SELECT range AS id, 100 AS amount FROM range(2000)").to_arrow_table()
NASTY = ["it's", 'a"b', "back\\", "\\'", "100%", "%s", "{0}", "'; DROP TABLE t; --", "$1", "?", "`"]


def with_room(db, values):
    engine = db.catalog.engines["db"]
    profile = replace(engine.profile, max_shipped_values=values)
    engine.__class__ = type("Cramped", (type(engine),), {"profile": profile})


def test_nothing_writes_even_for_an_administrator(database, connect):
    database.load("t", ACCOUNTS)
    db = connect({"db": database.admin_url})
    for sql in (
        "DELETE FROM db.t",
        "UPDATE db.t SET amount = 0",
        "INSERT INTO db.t VALUES (1, 1)",
        "DROP TABLE db.t",
        "CREATE TABLE db.u AS FROM db.t",
        "FROM native('db', 'DELETE FROM t RETURNING id')",
        "FROM native('db', 'SELECT 1; COMMIT; DELETE FROM t')",
    ):
        with pytest.raises(thalweg.Error):
            db.sql(sql).fetchall()
    assert database.execute("SELECT count(*), sum(amount) FROM t") == [(2000, 200_000)]


def test_a_tenant_sees_its_rows_and_its_columns(postgres, connect):
    postgres.execute(
        "CREATE SCHEMA app; CREATE TABLE app.t (id int, tenant text, secret text);"
        "INSERT INTO app.t VALUES (1, 'a', 'x'), (2, 'b', 'y');"
        "REVOKE ALL ON app.t FROM reader; GRANT SELECT (id, tenant) ON app.t TO reader;"
        "ALTER TABLE app.t ENABLE ROW LEVEL SECURITY;"
        "CREATE POLICY own ON app.t USING (tenant = current_setting('app.tenant'))"
    )
    db = connect({})
    for tenant in "ab":
        db.attach(tenant, postgres.url, settings={"app.tenant": tenant, "search_path": "app"})
    assert db.sql("SELECT x.id, y.id FROM a.t AS x, b.t AS y").fetchall() == [(1, 2)]


def test_each_source_shows_one_snapshot_to_all_fragments(postgres, mysql, sqlite, connect):
    databases, done, writers = {"p": postgres, "m": mysql, "s": sqlite}, Event(), []
    sqlite.execute("PRAGMA journal_mode = wal")

    def move(database):
        with closing(database.connect()) as connection:
            while not done.wait(0.002):
                change = "amount = amount + 1 - 2 * id WHERE id IN (0, 1)"
                connection.cursor().execute(f"UPDATE t SET {change}")

    for database in databases.values():
        database.load("t", ACCOUNTS, primary_key=["id"])
        writers.append(Thread(target=move, args=[database]))
    db, seen = connect(databases), set()
    halves = [
        f"(SELECT sum(amount) FROM {n}.t WHERE id % 2 = {odd})" for odd in "01" for n in "pms"
    ]
    try:
        for writer in writers:
            writer.start()
        for _ in range(25):
            result = db.sql(f"SELECT {', '.join(halves)}", pin={"join": "duckdb"})
            [sums] = result.fetchall()
            assert len(result.stats.transfers) == 6
            assert [sums[n] + sums[n + 3] for n in range(3)] == [200_000] * 3
            seen.add(sums)
    finally:
        done.set()
        for writer in writers:
            writer.join()
    assert all(len(set(column)) > 1 for column in zip(*seen, strict=True))


@pytest.mark.parametrize("limit", [1, 2])
def test_a_role_with_few_connections_finishes_a_self_join(server, connect, settles, limit):
    server.load("t", ACCOUNTS)
    role = f"few_{server.name}"
    server.execute(
        f"CREATE USER {role} IDENTIFIED BY '{READER_PASSWORD}' WITH MAX_USER_CONNECTIONS {limit};"
        f"GRANT SELECT ON {server.name}.* TO {role}"
        if server.scheme == "mysql"
        else f"CREATE USER {role} PASSWORD '{READER_PASSWORD}'"
        f" CONNECTION LIMIT {limit} IN ROLE reader"
    )
    db = connect({"db": server.url.replace("//reader", f"//{role}")})
    sql = "SELECT count(*) FROM db.t a JOIN db.t b USING (id) JOIN db.t c USING (id)"
    for pushdown in "none", "cost":
        assert db.sql(sql, pushdown=pushdown).fetchall() == [(2000,)]
    settles(server)


def test_changes_by_others_are_noticed(database, connect):
    database.execute("CREATE TABLE t (a INTEGER); INSERT INTO t VALUES (1)")
    db = connect({"db": database})
    db.sql("CREATE VIEW v AS SELECT a FROM db.t")
    assert db.sql("FROM db.t").fetchall() == [(1,)]
    database.execute("ALTER TABLE t ADD COLUMN b INTEGER")
    assert db.sql("SELECT b FROM db.t").fetchall() == [(None,)]
    database.execute("DROP TABLE t")
    with pytest.raises(thalweg.QueryError, match="no table named"):
        db.sql("FROM db.t")
    database.execute("CREATE TABLE t (a VARCHAR(9)); INSERT INTO t VALUES ('x')")
    assert db.sql("FROM v").fetchall() == [("x",)]
    database.execute("DROP TABLE t; CREATE TABLE t (a DATE); INSERT INTO t VALUES ('2020-01-02')")
    assert db.sql("SELECT year(a) FROM v").fetchall() == [(2020,)]


@pytest.mark.parametrize("room", [200_000, 1])
@pytest.mark.parametrize("pushdown", ["cost", "most"])
def test_values_keys_and_names_stay_data(database, connect, pushdown, room):
    name = 'it\'s "100%" `{0}` \\ --'
    if getattr(database, "scheme", "") == "postgresql":
        database.execute(f"ALTER DATABASE {database.name} SET standard_conforming_strings = off")
    values = NASTY + [f"filler {number}" for number in range(20_000)]
    database.load("t", pa.table({name: values}), indexes=[name])
    db = connect({"db": database, "wanted": pa.table({"s": NASTY})})
    db.attach("unsendable", pa.table({"s": [*NASTY, "nul\0"]}))
    with_room(db, room)
    column = '"' + name.replace('"', '""') + '"'
    for keys in "unsendable", "wanted":
        joined = db.sql(f"SELECT s FROM db.t JOIN {keys} ON {column} = s", pushdown=pushdown)
        assert sorted(s for (s,) in joined) == sorted(NASTY)
    if room > 1:
        assert joined.stats.rows_moved < 100
    for value in [*NASTY, "nul\0"]:
        found = db.sql(f"FROM db.t WHERE {column} = ?", [value], pushdown=pushdown).fetchall()
        assert found == [(value,)] * (value in NASTY)


@pytest.mark.parametrize("pushdown", ["cost", "most"])
def test_a_million_keys_where_few_were_expected(database, connect, pushdown):
    database.load("t", duckdb.sql("FROM range(50000) r(id)").to_arrow_table(), primary_key=["id"])
    db = connect({"db": database, "one": pa.table({"n": [1_100_000]})})
    sql = "SELECT count(*) FROM db.t JOIN (SELECT unnest(range(n)) * 2 AS id FROM one) USING (id)"
    result = db.sql(sql, pushdown=pushdown)
    assert result.fetchall() == [(25_000,)]
    sent = [record for record in result.stats.transfers if record.movement != "fetch"]
    assert sum(record.rows for record in sent) < 10


def test_no_password_is_shown(server, connect, caplog):
    caplog.set_level(logging.DEBUG)
    server.load("t", ACCOUNTS)
    db = connect({"db": server, "lost": f"{server.url}_missing"})
    result, plan = db.sql("FROM db.t"), db.explain("FROM db.t", analyze=True)
    with pytest.raises(thalweg.SourceError, match="lost") as raised:
        db.sql("FROM lost.t")
    shown = [db, db.options, result, result.stats, plan, str(plan), raised.value, caplog.text]
    assert READER_PASSWORD not in repr(shown) + str(raised.getrepr(style="native"))


@pytest.mark.parametrize("value", ["avg(n)", "min(n)", "max(n)", "sum(n)", "n / 2", "sum(n / 2)"])
def test_a_numeric_that_is_not_a_number_is_an_error(postgres, connect, value):
    postgres.execute("CREATE TABLE t (n numeric(9, 2)); INSERT INTO t VALUES (1), ('NaN')")
    with pytest.raises(thalweg.DataError, match="NaN"):
        connect({"db": postgres}).sql(f"SELECT {value} FROM db.t", pushdown="most").fetchall()
