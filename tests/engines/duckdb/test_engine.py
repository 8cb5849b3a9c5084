import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from thalweg import SourceError
from thalweg.engines.duckdb import LocalEngine

DATA = {"a": [1, 2, 3], "s": ["x", None, "z"]}
FRAMES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "arrow": pa.table,
    "batch": pa.record_batch,
    "reader": lambda data: pa.table(data).to_reader(),
    "dataset": lambda data: ds.dataset(pa.table(data)),
}


def run(engine, sql):
    return engine.cursor().execute(sql).fetchall()


@pytest.mark.parametrize("kind", FRAMES)
def test_eight_threads_read_a_frame_again_and_again(engine, kind):
    engine.attach("My frame", FRAMES[kind](DATA))

    def query(_):
        table = engine.table("my FRAME")
        sql = f'SELECT a, x.s FROM "My frame" x JOIN {table.reference} y USING (a) WHERE a > 1'
        return table.rows, table.fields[0].statistics.distinct, sorted(run(engine, sql))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(query, range(24))) == [(3, 3, [(2, None), (3, "z")])] * 24


def test_a_frame_is_read_as_it_was_attached(engine):
    frame = pd.DataFrame(DATA)
    engine.attach("t", frame)
    frame.loc[0, "a"] = 9
    engine.table("t")
    assert run(engine, "SELECT sum(a) FROM t") == [(6,)]


def test_a_failed_stream_never_gives_its_remaining_rows(engine):
    batch = pa.record_batch(DATA)

    def batches():
        yield batch
        raise OSError("cut off")

    engine.attach("t", pa.RecordBatchReader.from_batches(batch.schema, batches()))
    for message in "cut off", "Attach a new one":
        with pytest.raises(SourceError, match=message):
            engine.table("t")


def test_attaching_again_replaces_and_detaching_leaves_nothing(engine):
    for size in 1, 2:
        engine.attach("t", pa.table({"a": range(size)}).to_reader())
        assert engine.table("t").fields[0].statistics.distinct == size
    engine.detach("T")
    assert engine.table("t") is None
    assert run(engine, "SHOW ALL TABLES") == []


def test_tables_made_with_sql(engine):
    assert engine.table("t") is None
    run(engine, "CREATE TABLE T (id INT PRIMARY KEY, a TEXT NOT NULL, b INT, UNIQUE (a, b))")
    run(engine, "CREATE SCHEMA s; CREATE TABLE s.u (x INT); CREATE VIEW v AS FROM t")
    run(engine, "ATTACH ':memory:' AS shop; CREATE TABLE shop.orders (x INT)")
    engine.changed()
    table = engine.table("t")
    assert [field.nullable for field in table.fields] == [False, False, True]
    assert (table.keys, table.rows) == ((("id",), ("a", "b")), 0)
    assert engine.table_names() == [(None, "T"), ("s", "u")]
    assert engine.table("v") is engine.table("orders", "shop") is None
    with pytest.raises(SourceError, match="a local table has that name"):
        engine.attach("t", pa.table(DATA))

    run(engine, "INSERT INTO t VALUES (1, 'x', 2); DROP TABLE s.u")
    engine.changed()
    assert (engine.table("t").rows, engine.table("u", "s")) == (1, None)


def test_only_users_tables_persist(tmp_path, write):
    engine = LocalEngine(tmp_path / "frame.duckdb")
    engine.attach("frame", pa.table(DATA).to_reader())
    engine.attach("file", write("a\n1\n"))
    assert engine.table("frame").fields[0].statistics.distinct == 3
    engine.table("file")
    run(engine, "CREATE TABLE kept AS FROM frame JOIN file USING (a)")
    engine.changed()
    assert engine.table("kept").rows == 1
    engine.close()
    with duckdb.connect(tmp_path / "frame.duckdb") as stored:
        assert [row[2] for row in stored.execute("SHOW ALL TABLES").fetchall()] == ["kept"]


def test_duckdb_files(engine, tmp_path):
    def create(name, sql):
        with duckdb.connect(tmp_path / name) as database:
            database.execute(sql)
        return tmp_path / name

    path = create(
        "it's.duckdb",
        "CREATE TABLE a AS SELECT 1 x; CREATE SCHEMA s; CREATE VIEW s.b AS SELECT 2 y",
    )
    engine.attach("Old", path)
    assert engine.table_names() == [("Old", "a"), ("Old.s", "b")]
    assert engine.table("a", "old") is engine.table("a", "old.main")
    assert (engine.table("b", "old.s").name, engine.table("a")) == ("Old.s.b", None)
    assert run(engine, "FROM old.a, old.s.b") == [(1, 2)]
    with pytest.raises(duckdb.Error, match="read-only"):
        run(engine, "DELETE FROM old.a")

    create("new.duckdb", "CREATE TABLE a AS SELECT 7 x").replace(path)
    assert run(engine, f"FROM {engine.table('a', 'old').reference}") == [(7,)]


def test_settings_hold_on_every_cursor():
    engine = LocalEngine(time_zone="Asia/Tokyo", threads=3)
    names = "TimeZone parquet_can_have_nan autoinstall_known_extensions autoload_known_extensions"
    settings = ", ".join(f"current_setting('{name}')" for name in names.split())
    assert run(engine, f"SELECT {settings}") == [("Asia/Tokyo", True, False, False)]
    assert (engine.time_zone, engine.profile.workers) == ("Asia/Tokyo", 3)
    engine.close()


@pytest.mark.parametrize("option", [{"time_zone": "Mars/Base"}, {"memory_limit": "plenty"}])
def test_a_wrong_setting_is_refused(tmp_path, option):
    with pytest.raises(SourceError, match="Cannot start"):
        LocalEngine(temp_directory=tmp_path, **option)
    assert not list(tmp_path.iterdir())


def test_spills_go_to_a_private_folder_that_closing_removes(tmp_path):
    engine = LocalEngine(memory_limit="20MB", threads=1, temp_directory=tmp_path)
    run(engine, "CREATE TABLE big AS SELECT hash(range) FROM range(4_000_000)")
    [folder] = tmp_path.iterdir()
    assert folder.stat().st_mode & 0o077 == 0
    assert any(path.is_file() for path in folder.rglob("*"))
    engine.close()
    assert not folder.exists()


def test_files_bring_in_no_frame_library(write):
    path = write("a,b\n1,2026-01-01T10:00:00Z\n")
    script = f"""
import sys
from thalweg.engines.duckdb import LocalEngine
engine = LocalEngine()
engine.attach("t", {str(path)!r})
assert [field.statistics.distinct for field in engine.table("t").fields] == [1, 1]
print(sorted({{"pandas", "polars", "pyarrow.dataset"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
