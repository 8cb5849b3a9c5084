"""Tables that change size during a session, and servers whose statistics are out of date."""

import duckdb
import pytest

import thalweg
from testbed.databases import SqliteDatabase
from thalweg.engines.sql.caching import CachingEngine
from thalweg.errors import StaleCatalog

DIGITS = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))
NUMBERS = "SELECT a.d + 10 * b.d + 100 * c.d + 1000 * d.d + 10000 * e.d AS i FROM " + ", ".join(
    f"({DIGITS}) {alias}" for alias in "abcde"
)


def fill(database, table, start, stop, id="i"):
    database.execute(
        f"INSERT INTO {table} SELECT {id}, i % 1000 FROM ({NUMBERS}) n"
        f" WHERE i >= {start} AND i < {stop} ORDER BY i"
    )


def rows(db, source):
    return db.explain(f"FROM {source}").physical.root.rows


@pytest.fixture(params=["postgres", "mysql", "sqlite", "oracle_mysql"])
def source(request):
    if request.param == "oracle_mysql":
        return request.getfixturevalue("oracle_mysql_server").create_database()
    return request.getfixturevalue(request.param)


@pytest.fixture
def db(source):
    for table in "a", "b":
        source.execute(f"CREATE TABLE {table} (id BIGINT, k BIGINT)")
        fill(source, table, 0, 10)
    with thalweg.connect({"s": source.url}) as session:
        yield session


@pytest.fixture
def look_ups(monkeypatch):
    """The tables that were forgotten, and so must be looked up again."""
    forgotten, forget = [], CachingEngine.forget

    def noting(engine, tables):
        forgotten.extend(tables := list(tables))
        return forget(engine, tables)

    monkeypatch.setattr(CachingEngine, "forget", noting)
    return forgotten


JOIN = "SELECT count(*) FROM s.a JOIN s.b USING (id)"


def test_a_join_is_planned_on_the_size_that_its_tables_have_grown_to(source, db):
    assert db.sql(JOIN).fetchall() == [(10,)]
    for table in "a", "b":
        fill(source, table, 10, 59_000)
    assert db.sql(JOIN).fetchall() == [(59_000,)]
    assert rows(db, "s.a") == pytest.approx(59_000, rel=0.3)
    assert rows(db, "s.b WHERE id > 30000") == pytest.approx(29_000, rel=0.3)
    assert rows(db, "s.a JOIN s.b USING (k)") == pytest.approx(59 * 59_000, rel=0.6)


def test_a_table_that_has_shrunk_is_noticed(source, db):
    fill(source, "a", 10, 20_000)
    db.sql(JOIN).fetchall()
    source.execute("DELETE FROM a" if isinstance(source, SqliteDatabase) else "TRUNCATE TABLE a")
    fill(source, "a", 0, 5)
    assert db.sql(JOIN).fetchall() == [(5,)]
    assert rows(db, "s.a") < 300


def test_a_little_growth_costs_no_second_look(source, db, look_ups):
    fill(source, "a", 10, 20_000)
    db.sql(JOIN).fetchall()
    fill(source, "a", 20_000, 23_000)
    fill(source, "b", 10, 40)
    assert db.sql(JOIN).fetchall() == [(40,)]
    assert not look_ups


def test_a_table_that_never_settles_is_planned_twice_at_most(source, db, monkeypatch):
    engine_class = type(db.catalog.engines["s"])
    snapshot, sizes = engine_class.snapshot, iter([3_000, 20_000, 90_000])
    grown = [10]

    def growing_first(engine, tables):
        grown.append(next(sizes))
        fill(source, "a", *grown[-2:])
        return snapshot(engine, tables)

    monkeypatch.setattr(engine_class, "snapshot", growing_first)
    assert db.sql("SELECT count(*) FROM s.a").fetchall() == [(20_000,)]


def test_an_old_plan_still_runs_after_growth_but_not_after_an_alter(source, db):
    plan = db.explain("SELECT id FROM s.a WHERE k >= 0")
    fill(source, "a", 10, 5_000)
    assert len(plan.run().fetchall()) == 5_000
    assert rows(db, "s.a") > 2_000
    assert len(plan.run().fetchall()) == 5_000
    assert "5,000" in str(plan.analyze())
    source.execute("ALTER TABLE a ADD COLUMN note TEXT")
    with pytest.raises(StaleCatalog):
        plan.run().fetchall()


def test_a_local_table_that_grows(db):
    db.sql("CREATE TABLE mine AS SELECT range AS id FROM range(3)")
    plan = db.explain("SELECT count(*) FROM mine JOIN s.a USING (id)")
    db.sql("INSERT INTO mine FROM range(3, 50000)")
    assert rows(db, "mine") == 50_000
    assert plan.run().fetchall() == [(10,)]
    db.sql("ALTER TABLE mine ALTER id TYPE TEXT")
    with pytest.raises(StaleCatalog):
        plan.run().fetchall()


@pytest.mark.parametrize(
    ("definition", "id", "start"),
    [
        ("(id INTEGER PRIMARY KEY, k INT)", "i", 6_000),
        ("(id INTEGER PRIMARY KEY, k INT)", "i * 7919 % 100003 * 1000003", 10),
        ("(id INTEGER PRIMARY KEY, k INT)", "i * 7919 % 100003 * 1000003", 6_000),
        ("(id INTEGER PRIMARY KEY, k INT) WITHOUT ROWID", "i", 6_000),
    ],
)
def test_sqlite_notices_growth_whatever_the_rowids(sqlite, definition, id, start):
    sqlite.execute(f"CREATE TABLE t {definition}")
    fill(sqlite, "t", 0, start, id)
    with thalweg.connect({"s": sqlite.url}) as db:
        db.sql("SELECT count(*) FROM s.t").fetchall()
        fill(sqlite, "t", start, 40_000, id)
        db.sql("SELECT count(*) FROM s.t").fetchall()
        assert rows(db, "s.t") == pytest.approx(40_000, rel=0.1)


@pytest.mark.parametrize("name", ["parent", "seen"])
def test_postgres_notices_growth_beneath_a_parent_or_a_view(postgres, name):
    if int(postgres.execute("SHOW server_version_num")[0][0]) < 150_000:
        pytest.skip("older servers tell only after a VACUUM")
    postgres.execute("""CREATE TABLE parent (id BIGINT, k BIGINT) PARTITION BY HASH (id);
        CREATE TABLE even PARTITION OF parent FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE odd PARTITION OF parent FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE VIEW seen AS SELECT * FROM parent""")
    with thalweg.connect({"s": postgres.url}) as db:
        db.sql(f"FROM s.{name}").fetchall()
        with postgres.connect() as admin:
            admin.execute("INSERT INTO parent SELECT i, i % 1000 FROM generate_series(1, 80000) i")
            admin.execute("SELECT pg_stat_force_next_flush()")
            admin.execute("SELECT 1")
        assert db.sql(f"SELECT count(*) FROM s.{name}").fetchall() == [(80_000,)]
        assert rows(db, f"s.{name}") == pytest.approx(80_000, rel=0.3)
        if name == "parent":  # which nothing analyzes
            assert rows(db, "s.parent WHERE k < 100") == pytest.approx(8_000, rel=0.4)


@pytest.mark.parametrize("afterwards", ["", "CREATE INDEX ON t (id)"])
def test_postgres_statistics_from_before_a_load_are_not_trusted(postgres, afterwards):
    postgres.execute("CREATE TABLE t (id BIGINT, k BIGINT) WITH (autovacuum_enabled = false)")
    fill(postgres, "t", 0, 500)
    postgres.execute("ANALYZE t")
    with postgres.connect() as admin:
        admin.execute("INSERT INTO t SELECT i, i % 1000 FROM generate_series(500, 200000) i")
        if afterwards:  # which renews the count of pages, and no statistics
            if int(admin.execute("SHOW server_version_num").fetchone()[0]) < 150_000:
                pytest.skip("older servers are not asked how many rows have changed")
            admin.execute(f"{afterwards}; SELECT pg_stat_force_next_flush()")
            admin.execute("SELECT 1")
    with thalweg.connect({"s": postgres.url}) as db:
        assert rows(db, "s.t WHERE id > 100000") == pytest.approx(100_000, rel=0.2)
        assert rows(db, "s.t WHERE k > 800") == pytest.approx(40_000, rel=0.2)


EVENTS = """SELECT i AS id, TIMESTAMP '2025-01-01' + INTERVAL (i * 3) MINUTE AS ts, ts::DATE AS day
    FROM range(20000) t(i)"""  # until 11 February


@pytest.mark.parametrize("analyze", [True, False])
def test_rows_are_expected_past_the_last_known_value_of_a_growing_column(source, analyze):
    source.load("events", duckdb.sql(EVENTS).to_arrow_table(), ["id"], analyze=analyze)
    with thalweg.connect({"s": source.url}) as db:
        for condition in (
            "id > 21000",
            "id BETWEEN 20500 AND 21000",
            "ts >= '2025-02-13'",
            "ts >= '2025-02-13' AND ts < '2025-02-14'",
            "day = '2025-02-13'",
            "day >= '2025-02-13'",
        ):
            assert 200 < rows(db, f"s.events WHERE {condition}") < 2_500, condition
        assert rows(db, "s.events WHERE id = 21000") < 2
        assert rows(db, "s.events WHERE ts < '2024-01-01'") < 5


def test_the_first_rows_of_a_view_do_not_stand_for_its_later_times(source):
    source.load("events", duckdb.sql(EVENTS).to_arrow_table(), ["id"])
    source.execute("CREATE VIEW seen AS SELECT * FROM events")
    with thalweg.connect({"s": source.url}) as db:
        assert rows(db, "s.seen WHERE ts >= '2025-01-20'") > 3_000
