"""Work that Spark does on tables that are not its own, and the files that it writes."""

import re
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

import thalweg
from testbed.spark import open_session
from thalweg.engines.visibility import seen_as


def moved(result):
    return [(t.movement, t.source, t.rows) for t in result.stats.transfers]


def write(path, query):
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.sql(query).write_parquet(str(path))


def test_a_join_between_two_other_sources(spark, postgres, sqlite):
    postgres.load("a", pa.table({"id": [1, 2, 3], "x": [10, 20, 30]}))
    sqlite.load("b", pa.table({"id": [2, 3, 4]}))
    with thalweg.connect({"p": postgres.url, "s": sqlite.url, "lake": spark.url}) as db:
        sql = "SELECT sum(x) FROM p.a JOIN s.b USING (id)"
        cheap, pinned = db.sql(sql), db.sql(sql, pin="lake")
        assert cheap.fetchall() == pinned.fetchall() == [(50,)]
    assert "lake" not in {source for _, source, _ in moved(cheap)}
    assert [m for m, source, _ in moved(pinned) if source == "lake"] == ["ship", "ship", "fetch"]


def test_a_large_shipment_is_not_in_the_statement(spark, numbers, connect):
    """It is past what a plan carries, so it goes to the session's cache."""
    db, rows = connect(spark.url), 50_000
    stamps = pa.array([datetime(2024, 3, 10, 2, 30)] * rows)
    db.attach("many", pa.table({"id": range(rows), "text": ["x" * 100] * rows, "stamp": stamps}))
    sql = "SELECT count(*), max(text || name), max(stamp) FROM many JOIN src.numbers USING (id)"
    result = db.sql(sql, pin="src", disabled_rules=["reduce_by_keys", "aggregate_before_join"])
    assert result.fetchall() == [(5000, "x" * 100 + "n999", stamps[0].as_py())]
    assert moved(result) == [("ship", "src", rows), ("fetch", "src", 1)]
    assert len(result.stats.transfers[-1].statements[0]) < 500


def test_a_users_session_is_left_as_it_was(spark, connect):
    mine = open_session(spark.url)
    mine.range(3).createTempView("scratch")
    before = mine.conf.getAll, mine.catalog.listTables()
    db = connect(mine)
    db.attach("frame", pa.table({"id": [2, 5]}))
    result = db.sql("SELECT count(*) FROM src.scratch JOIN frame USING (id)", pin="src")
    assert result.fetchall() == [(1,)]
    db.close()
    assert (mine.conf.getAll, mine.catalog.listTables()) == before
    assert mine.sql("SELECT 2147483647 + 1").first()[0] < 0


def test_every_session_is_released(spark, numbers, connect, monkeypatch):
    from thalweg.engines.spark.driver.connection import Cluster

    clients, new_client = [], Cluster.new_client
    monkeypatch.setattr(
        Cluster, "new_client", lambda c: clients.append(new_client(c)) or clients[-1]
    )
    with connect(spark.url) as db:
        db.sql("FROM src.numbers").fetchone()
    assert clients
    for client in clients:
        again = open_session(f"{spark.url}/;session_id={client._session_id}")
        with pytest.raises(Exception, match="SESSION_CLOSED"):
            again.conf.get("spark.sql.ansi.enabled")


def test_either_engine_reads_visible_files(spark, connect, tmp_path):
    write(tmp_path / "t/year=1/a.parquet", "SELECT 1 AS a, 'x' AS b")
    write(tmp_path / "t/year=2/b.parquet", "SELECT 2 AS a, 3::UINTEGER AS c, 7 AS year")
    db = connect(spark.url, visible=[tmp_path], session={"pushdown": "cost"})
    db.attach("t", tmp_path / "t/*/*.parquet")
    sql = "SELECT sum(a), count(b) FROM t"
    cheap, pinned = db.sql(sql), db.sql(sql, pin="src")
    assert cheap.fetchall() == pinned.fetchall() == [(3, 1)]
    assert (moved(cheap), moved(pinned)) == ([], [("fetch", "src", 1)])
    for column in ("c", "year"):  # which Spark would read otherwise
        shipped = db.sql(f"SELECT sum({column}) FROM t", pin="src")
        assert shipped.fetchall() == [(3,)]
        assert moved(shipped)[0] == ("ship", "src", 2)


def test_statements_that_run_at_once_read_the_same_files(spark, connect, tmp_path):
    write(tmp_path / "t.parquet", "SELECT 1 AS a")
    db = connect(spark.url, visible=[tmp_path])
    db.attach("t", tmp_path / "t.parquet")
    sql = " INTERSECT ".join(f"SELECT max(a) FROM t WHERE a < {n}" for n in range(2, 8))
    result = db.sql(sql, pin="src")
    assert result.fetchall() == [(1,)]
    names = {re.search(r"FROM (\w+)", t.statements[0])[1] for t in result.stats.transfers}
    assert len(names) == 6


def test_what_is_visible():
    assert seen_as(["/data/"], "/data/a/b") == "file:///data/a/b"
    assert seen_as({"s3://bucket": "s3a://bucket"}, "s3://bucket/a") == "s3a://bucket/a"
    for outside in ("/database/a", "/data/../etc", "/data"):
        assert seen_as(["/data"], outside) is None


def test_copy_is_written_by_the_cluster(spark, numbers, connect, tmp_path):
    db, path = connect(spark.url, visible=[tmp_path]), tmp_path / "out.parquet"
    sql = f"COPY (SELECT digit::BIGINT + 1 AS n, name FROM src.numbers ORDER BY name) TO '{path}'"
    result = db.sql(sql)
    assert result.fetchall() == [(5000,)]
    assert moved(result) == [("fetch", "src", 1)]
    with pytest.raises(thalweg.SourceError, match=r"src: .*already exists"):
        db.sql(sql)
    written = duckdb.read_parquet(f"{path}/*.parquet")
    assert (written.columns, written.types) == (["n", "name"], ["BIGINT", "VARCHAR"])
    assert written.fetchall() == sorted(
        ((n % 10 + 1, f"n{n}") for n in range(5000)), key=lambda row: row[1]
    )


@pytest.mark.parametrize("format", ["parquet", "csv", "json"])
def test_copy_reads_back(spark, connect, tmp_path, format):
    rows = [(1, ' a,"b"\\\n', Decimal("1.50"), date(2024, 2, 29), datetime(2024, 1, 1, 0, 0, 0, 1))]
    rows += [(2, "", None, None, None), (2, None, None, None, None)]
    db = connect(spark.url, visible=[tmp_path])
    db.attach("t", pa.table(dict(zip("ksndt", map(list, zip(*rows, strict=True)), strict=True))))
    db.sql(f"COPY t TO '{tmp_path}/out' (FORMAT {format}, PARTITION_BY (k))")
    options = ", allow_quoted_nulls = false" * (format == "csv")
    files = f"read_{format}('{tmp_path}/out/*/*.{format}', union_by_name = true{options})"
    read = duckdb.sql(f"SELECT k, s, n::DECIMAL(3,2), d, t FROM {files} ORDER BY k, s")
    assert read.fetchall() == rows


def test_copy_refuses_what_the_cluster_cannot_do(spark, connect, tmp_path):
    db = connect(spark.url, visible=[tmp_path / "lake"])
    with pytest.raises(thalweg.QueryError, match="but not overwrite"):
        db.sql(f"COPY (SELECT 1) TO '{tmp_path}/lake/a.parquet' (OVERWRITE)")
    with pytest.raises(thalweg.QueryError, match="src cannot write"):
        db.sql(f"COPY (SELECT uuid()) TO '{tmp_path}/lake/a.parquet'")
    db.sql(f"COPY (SELECT uuid()) TO '{tmp_path}/a.parquet'")
    assert [path.name for path in tmp_path.iterdir()] == ["a.parquet"]
