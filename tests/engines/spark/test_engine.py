"""Spark's tables as a source."""

import socket
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from threading import Timer

import pyarrow as pa
import pytest

import thalweg
from testbed.fuzzer.runner import Tally, run_seeds
from testbed.fuzzer.trials import FAULTS
from tests.engines.fragments import engine_of, sent
from thalweg.engines.spark import driver as spark_driver

TYPES = [  # a value in Spark, and the type and value that it is copied as
    ("1Y", "TINYINT", 1),
    ("1.50BD", "DECIMAL(3,2)", Decimal("1.50")),
    ("DATE '0001-01-01'", "DATE", date(1, 1, 1)),
    ("TIMESTAMP_NTZ '2024-03-10 02:30:00'", "TIMESTAMP", datetime(2024, 3, 10, 2, 30)),
    ("timestamp_seconds(0)", "TIMESTAMP WITH TIME ZONE", datetime(1970, 1, 1, tzinfo=UTC)),
    ("INTERVAL '1 02' DAY TO HOUR", "INTERVAL", timedelta(hours=26)),
    ("INTERVAL '1-2' YEAR TO MONTH", "VARCHAR", "INTERVAL '1-2' YEAR TO MONTH"),
    ("array(1, NULL)", "INTEGER[]", [1, None]),
    ("map('k', 1.5D)", "MAP(VARCHAR, DOUBLE)", {"k": 1.5}),
    ("named_struct('a b', array('x'))", 'STRUCT("a b" VARCHAR[])', {"a b": ["x"]}),
    ("parse_json('{\"k\": 1}')", "JSON", '{"k":1}'),
    ("NULL", "VARCHAR", None),
]


def test_types(spark, connect):
    listed = ", ".join(f"{value} AS c{n}" for n, (value, *_) in enumerate(TYPES))
    spark.execute(f"CREATE OR REPLACE VIEW every_type AS SELECT {listed}")
    result = connect(spark.url).sql("FROM src.every_type")
    assert [*zip(result.types, *result.fetchall(), strict=True)] == [t[1:] for t in TYPES]


def test_statistics_and_size(spark, numbers, connect):
    engine = engine_of(connect(spark.url))
    table = engine.table("NUMBERS")
    assert table.rows == 5000
    assert [field.statistics.distinct for field in table.fields] == [5000, 10, 5000]
    assert engine.profile.workers == int(
        spark.session.conf.get("spark.sql.leafNodeDefaultParallelism")
    )
    assert (None, "numbers") in engine.table_names()
    assert engine.table("absent") is engine.table("numbers", "absent") is None


def test_text_stays_text(spark, connect):
    spark.execute("CREATE OR REPLACE VIEW odd AS SELECT concat('\\\\\\'$', '{x}') AS `a``b.c`")
    db, sql = connect(spark.url), """SELECT count(*) FROM src.odd WHERE "a`b.c" = '\\''${x}'"""
    assert db.sql(sql).fetchall() == [(1,)]
    assert "WHERE" in sent(db, sql)[0]


def test_an_overflow_is_an_error_though_the_cluster_would_wrap(spark, numbers, connect):
    db = connect(spark.url)
    with pytest.raises(thalweg.DataError, match="src"):
        db.sql("SELECT max(id + 9223372036854775807) FROM src.numbers").fetchall()


def test_not_in_with_nulls(spark, numbers, connect):
    db = connect(spark.url)
    sql = """SELECT x IN (SELECT CASE WHEN id < 2 THEN id END FROM src.numbers WHERE id < 3)
        FROM (SELECT CASE WHEN id < 2 THEN id + 1 END AS x FROM src.numbers WHERE id < 3)"""
    assert sorted(db.sql(sql).fetchall(), key=str) == [(None,), (None,), (True,)]
    assert len(sent(db, sql)) == 1


def test_a_sorted_union_of_sorted_branches(spark, numbers, connect):
    db = connect(spark.url)
    db.attach("few", pa.table({"name": ["z", "y"]}))
    both = "SELECT name FROM few UNION ALL SELECT name FROM src.numbers"
    sql = f"SELECT DISTINCT name FROM (FROM ({both}) ORDER BY name DESC LIMIT 2 OFFSET 1)"
    assert sorted(db.sql(sql, pin="src").fetchall()) == [("n999",), ("y",)]


@pytest.mark.parametrize("count", [3, 1200])
def test_key_reduction(spark, numbers, connect, count):
    db = connect(spark.url)
    wanted = range(0, 2 * count, 2)  # keys with no gaps would be sent as their bounds
    db.attach("wanted", pa.table({"id": wanted, "tags": [[1]] * count}))
    result = db.sql("SELECT name, tags FROM src.numbers JOIN wanted USING (id)")
    assert sorted(result.fetchall()) == sorted((f"n{n}", [1]) for n in wanted)
    assert [(t.movement, t.rows) for t in result.stats.transfers] == [
        ("keys", count),
        ("fetch", count),
    ]


def test_another_writer_is_seen_at_once(spark, connect):
    spark.execute("DROP TABLE IF EXISTS growing; CREATE TABLE growing AS SELECT 1 AS a")
    db = connect(spark.url)
    assert db.sql("FROM src.growing").fetchall() == [(1,)]
    spark.execute("INSERT INTO growing VALUES (2)")
    assert db.sql("SELECT sum(a) FROM src.growing").fetchall() == [(3,)]
    spark.execute("DROP TABLE growing; CREATE TABLE growing AS SELECT 'x' AS a")
    assert db.sql("FROM src.growing").fetchall() == [("x",)]


def test_cancelling_stops_the_cluster(spark, numbers, connect):
    """The endless query takes every core, so the next could not finish beside it."""
    db = connect(spark.url)
    endless = "FROM native('src', 'SELECT max(hash(id)) FROM range(0, 1000000000000, 1, 8)')"
    Timer(1, db.cancel).start()
    with pytest.raises(thalweg.Cancelled):
        db.sql(endless).fetchall()
    assert db.sql("SELECT count(*) FROM src.numbers").fetchall() == [(5000,)]


def test_an_error_names_the_source(spark, connect):
    spark.execute("CREATE OR REPLACE VIEW failing AS SELECT id, 1 / id AS r FROM range(3)")
    db = connect(spark.url)
    assert db.sql("SELECT max(id) FROM src.failing").fetchall() == [(2,)]
    with pytest.raises(thalweg.DataError, match=r"^src: \[DIVIDE_BY_ZERO\]"):
        db.sql("FROM src.failing").fetchall()


def test_an_absent_cluster_fails_only_the_queries_that_need_it(spark_server, connect, tmp_path):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        db = connect(f"sc://127.0.0.1:{refusing.getsockname()[1]}/;token=s3cret", visible=["/"])
        with pytest.raises(thalweg.SourceError, match=r"^src: ") as raised:
            db.sql("FROM src.numbers")
        assert "s3cret" not in str(raised.value)
        with thalweg.connect() as plain:
            plain.sql(f"COPY (SELECT 1 AS a FROM range(3000000)) TO '{tmp_path}/big.parquet'")
        db.attach("big", tmp_path / "big.parquet")
        assert db.sql("SELECT sum(a) FROM big").fetchall() == [(3_000_000,)]


def test_without_the_extra(monkeypatch):
    monkeypatch.delattr(spark_driver, "connection", raising=False)
    monkeypatch.setitem(sys.modules, "thalweg.engines.spark.driver.connection", None)
    with pytest.raises(thalweg.SourceError, match=r"lake needs pip install 'thalweg\[spark\]'"):
        thalweg.connect({"lake": "sc://127.0.0.1"})


def test_a_short_fuzz(spark):
    tally = Tally()
    for seed, case, outcome in run_seeds(range(25), {"spark": spark}):
        assert outcome.verdict not in FAULTS, f"seed {seed}: {outcome.detail}\n{case.query.text}"
        tally.add(outcome)
    assert tally.features["spark"] > 15
