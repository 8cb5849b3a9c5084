"""Parquet files and frames give the rows that were stored, wherever they lie."""

import os
from datetime import datetime
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs as fs
import pyarrow.parquet as pq
import pytest
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

import thalweg
from thalweg.engines.duckdb.files.storage import version_stamps

PLACES = pytest.mark.parametrize("place", [{}, {"filesystem": fs.LocalFileSystem()}])


def rows(db, source, sql="FROM s", **options):
    db.attach("s", source, **options)
    return db.sql(sql).fetchall()


@PLACES
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_folder_with_a_log_is_refused(db, tmp_path, place, log, kind):
    file = tmp_path / "lake/t/data/a.parquet"
    for path in file, tmp_path / "lake/t" / log:
        path.parent.mkdir(parents=True)
        path.touch()
    pq.write_table(pa.table({"n": [1]}), file)
    for pattern in "lake", "lake/t", "lake/t/data", "lake/t/data/*.parquet", "lake/**/*.parquet":
        with pytest.raises(thalweg.SourceError, match=kind):
            rows(db, tmp_path / pattern, **place)
    pq.write_table(pa.table({"n": [2]}), plain := tmp_path / "plain.parquet")
    for glob in f"{file.parent}/*.parquet", f"{tmp_path}/lake/t/**/*.parquet":
        with pytest.raises(thalweg.SourceError, match=kind):
            db.sql(f"FROM '{glob}'").fetchall()
        with pytest.raises(thalweg.SourceError, match=kind):
            rows(db, [plain, glob], **place)
        assert db.sql(f"FROM read_parquet('{glob}')").fetchall() == [(1,)]
    assert rows(db, [file], **place) == [(1,)]


@pytest.mark.parametrize("table", ["s", "'{}'", "read_parquet('{}')"])
def test_a_rewrite_that_keeps_time_and_size(db, tmp_path, table):
    path = tmp_path / "a.parquet"
    for n in 1, 2:
        pq.write_table(pa.table({"n": [n] * 3}), path)
        os.utime(path, (1e9, 1e9))
        if n == 1:
            db.attach("s", path)
        assert db.sql(f"SELECT count(*) FROM {table.format(path)} WHERE n = {n}").fetchone() == (3,)


@PLACES
@pytest.mark.parametrize("condition", ["x > 5", "x = 'nan'", "x >= 5", "x <> 1", "NOT x < 5"])
def test_statistics_hide_no_nan(db, tmp_path, place, condition):
    pq.write_table(pa.table({"id": [1, 2], "x": [1.0, float("nan")]}), path := tmp_path / "a.pq")
    assert rows(db, path, f"SELECT id FROM s WHERE {condition}", **place) == [(2,)]


@pytest.mark.parametrize(
    "files",
    [
        ["uuid() AS u"],
        ["INTERVAL 3 MONTH AS i"],
        ["'[1]'::JSON AS j"],
        ['1 AS "Id"', "2 AS id"],
        ["1 AS n", "'a' AS n"],
        [],
    ],
)
def test_a_store_reads_as_a_disk(db, tmp_path, files):
    for number, select in enumerate(files):
        duckdb.sql(f"SELECT {select}").write_parquet(f"{tmp_path}/{number}.parquet")
    if not files:
        table = pa.table({"t": [datetime(9999, 12, 31)]})
        pq.write_table(table, tmp_path / "0.parquet", use_deprecated_int96_timestamps=True)
    query = tmp_path / "*.parquet", "SELECT *, typeof(COLUMNS(*)) FROM s ORDER BY 1"
    assert rows(db, *query, filesystem=fs.LocalFileSystem()) == rows(db, *query)


class PlainFiles(AbstractFileSystem):
    """Tells of a file only its size and a time that its writer can set, as SFTP does."""

    cachable = False
    root_marker = "/"

    def __init__(self, **more):
        super().__init__()
        self.more = more

    def info(self, path, **_):
        status, type = os.stat(path), "file" if os.path.isfile(path) else "directory"
        return {"size": status.st_size, "mtime": status.st_mtime, "type": type, **self.more}

    def _open(self, path, mode="rb", **_):
        return open(path, mode)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "copied.parquet"])
@pytest.mark.parametrize(
    "files",
    [
        fs.LocalFileSystem(),
        fs.SubTreeFileSystem("/", fs.LocalFileSystem()),
        LocalFileSystem(),
        PlainFiles(),
    ],
)
def test_a_rewrite_that_keeps_the_size_and_an_old_time(db, tmp_path, files, name):
    path = tmp_path / name
    for round, values in enumerate([[1, 2], [2, 1], [3, 4]]):
        if name == "a.csv":
            path.write_text("n\n{}\n{}\n".format(*values))
        else:  # INT96 is read from a copy
            table = pa.table({"n": values, "t": [datetime(2026, 1, 1)] * 2})
            pq.write_table(table, path, use_deprecated_int96_timestamps="copied" in name)
        os.utime(path, (1e9, 1e9))
        if not round:
            is_rooted = isinstance(files, fs.SubTreeFileSystem)
            db.attach("s", str(path)[is_rooted:], filesystem=files)
        for _ in range(2):
            assert db.sql("SELECT list(n) FROM s WHERE n > 0").fetchall() == [(values,)]


def test_a_file_with_an_etag_is_not_read_to_tell_its_version(db, tmp_path, monkeypatch):
    monkeypatch.delattr(version_stamps, "file_digest")
    files, path = PlainFiles(), tmp_path / "a.csv"
    for n in range(2):
        path.write_text(f"n\n{n}\n")
        os.utime(path, (1e9, 1e9))
        files.more = {"ETag": f"version {n}"}
        if not n:
            db.attach("s", path, filesystem=files)
        assert db.sql("FROM s").fetchall() == [(n,)]


WIDE = pa.table({"odd": pa.array([1, 2], pa.decimal256(60, 0)), "n": [3, 4]})


def objects(*values):
    return pd.Series(values, dtype=object)


@pytest.mark.parametrize(
    "frame",
    [
        *(
            pd.DataFrame({"odd": odd, "n": [3, 4]})
            for odd in (
                pd.period_range("2025-01", periods=2, freq="M"),
                [1j, 2j],
                objects(1, "n/a"),
                objects(True, 2),
                objects(2**200, 1),
                objects(2**60 + 1, 0.5),
                objects([1, "a"], []),
                objects([[1]], [["a"]]),
                objects([1], 2),
                objects([2**60 + 1], [0.5]),
                objects({"a": 1}, {"a": "x"}),
                objects({"a": 1}, {"b": "x"}),
            )
        ),
        pl.DataFrame({"odd": pl.Series([object(), 1], dtype=pl.Object), "n": [3, 4]}),
        pl.LazyFrame({"odd": pl.Series([1, 2], dtype=pl.Int128), "n": [3, 4]}),
        WIDE,
        ds.dataset(WIDE),
        WIDE.to_reader(max_chunksize=1),
    ],
)
def test_an_unreadable_column_fails_alone(db, frame):
    assert rows(db, frame, "SELECT sum(n), count(*) FROM s WHERE n > 0") == [(7, 2)]
    for sql in (
        "FROM s",
        "SELECT max(odd) FROM s",
        "SELECT n FROM s WHERE odd IS NULL",
        "SELECT sum(odd) FROM s",
        "SELECT count(odd) FROM s",
        "SELECT n FROM s WHERE odd > 1",
    ):
        with pytest.raises(thalweg.Error, match="column odd"):
            db.sql(sql).fetchall()


def test_an_unreadable_column_of_a_dataset_of_files(db, tmp_path):
    ds.write_dataset(WIDE, tmp_path / "wide", format="parquet")
    assert rows(db, ds.dataset(tmp_path / "wide"), "SELECT n FROM s WHERE n > 3") == [(4,)]
    with pytest.raises(thalweg.Error, match="column odd:"):
        db.sql("SELECT odd FROM s").fetchall()


@pytest.mark.parametrize(
    "values",
    [
        ([1, 2.5, None], []),
        ({"a": 1, "b": ["x"]}, {"a": None, "b": []}),
        ({"a": "x"}, {"b": "y"}),
        ([{"key": [], "n": 1}], [{"key": ["k"], "n": 2}]),
    ],
)
def test_nested_objects_of_one_type_are_read(db, values):
    assert rows(db, pd.DataFrame({"x": objects(*values)})) == [(value,) for value in values]


def test_an_object_column_is_typed_by_every_value(db):
    frame = pd.DataFrame({"n": objects(*[1] * 4001, 1.4, *[1] * 999), "s": objects("a", None)})
    assert rows(db, frame, "SELECT max(n), count(s) FROM s") == [(1.4, 1)]
    assert frame["s"].dtype == object


def test_a_named_index_is_read(db):
    frame = pd.DataFrame({"k": ["a", "a"], "n": [1, 2]})
    assert rows(db, frame.groupby("k").sum()) == [("a", 3)]
    assert rows(db, frame.set_index("k", drop=False)) == [("a", 1), ("a", 2)]


@pytest.mark.parametrize(
    ("odd", "values"),
    [("NaN", [Decimal("1234567.89"), None]), ("Infinity", [1234567.89, float("inf")])],
)
def test_a_decimal_that_is_not_finite_rounds_no_other(odd, values):
    with thalweg.connect({"t": pd.DataFrame({"a": [Decimal("1234567.89"), Decimal(odd)]})}) as db:
        assert db.sql("FROM t").fetchall() == [(value,) for value in values]
