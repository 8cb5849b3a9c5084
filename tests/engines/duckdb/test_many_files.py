"""Globs, lists, partitioned folders, and files that change."""

import os
from datetime import date

import duckdb
import pytest

from thalweg import SourceError
from thalweg.engines.duckdb import File

FORMATS = ["parquet", "csv", "json"]


def save(query, path, options=""):
    duckdb.connect().execute(f"COPY ({query}) TO '{path}' {options}")


@pytest.mark.parametrize("format", FORMATS)
def test_files_are_united_by_name(load, tmp_path, format):
    paths = [tmp_path / f"{name}.{format}" for name in "ab"]
    save("SELECT 1 AS x, 'p' AS y", paths[0])
    save("SELECT true AS z, 'q' AS y, 2.5::DOUBLE AS x", paths[1])
    expected = {"x": "DOUBLE", "y": "VARCHAR", "z": "BOOLEAN"}, [(1, "p", None), (2.5, "q", True)]
    assert load(f"{tmp_path}/*.{format}") == load(paths) == load(tmp_path) == expected


def test_each_file_has_its_own_layout(load, write, tmp_path):
    write("zip,n\n10115,1\n", "a.csv")
    write("Export\nN;Zip\n2;01067\n".encode("utf-16"), "b.csv")
    write("", "c.csv")
    assert load(tmp_path)[1] == [("10115", 1), ("01067", 2)]


@pytest.mark.parametrize("format", FORMATS)
def test_partitioned_folders(engine, load, write, tmp_path, format):
    query = "FROM (VALUES (1, 2025, '01067', 'a/b'), (2, 2026, '10115', NULL)) t(v, year, zip, s)"
    save(query, tmp_path / "t", f"(FORMAT {format}, PARTITION_BY (year, zip, s))")
    write("", "t/_SUCCESS")
    load(tmp_path / "t")
    found = engine.cursor().execute("SELECT v, year, zip, s FROM t ORDER BY v").fetchall()
    assert found == [(1, 2025, "01067", "a/b"), (2, 2026, "10115", None)]
    assert load(tmp_path / "t", hive_partitioning=False)[1] == [(1,), (2,)]


def test_partitions_of_untidy_files_are_pruned(engine, load, write, tmp_path):
    write("Title\na,b\n1,2\n", "day=2026-01-01/x.csv")
    other = write("a,b\n3,4\n", "day=2026-01-02/x.csv")
    load(tmp_path)
    other.write_text("not\nthe,same,shape\n")
    found = engine.cursor().execute("FROM t WHERE day = DATE '2026-01-01'").fetchall()
    assert found == [(1, 2, date(2026, 1, 1))]


@pytest.mark.parametrize("format", FORMATS)
def test_a_rewritten_file_is_noticed(engine, tmp_path, format):
    path = tmp_path / f"a.{format}"
    save("SELECT 1 AS x", path)
    engine.attach("t", path)
    first = engine.table("t")
    assert engine.table("T") is first
    assert engine.cursor().execute("FROM t").fetchall() == [(1,)]

    before = path.stat()
    save("SELECT 2 AS y", path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` and rsync leave it
    assert [field.name for field in engine.table("t").fields] == ["y"]
    assert engine.cursor().execute("FROM t").fetchall() == [(2,)]


def test_a_glob_notices_new_and_deleted_files(engine, write, tmp_path):
    first = write("x\n1\n", "a.csv")
    engine.attach("t", tmp_path / "*.csv")
    assert engine.table("t").rows == 1
    second = write("x\n2\n3\n", "b.csv")
    assert engine.table("t").rows == 3
    first.unlink(), second.unlink()
    with pytest.raises(SourceError, match="no file matches"):
        engine.table("t")


def test_a_mended_file_is_read(engine, write):
    engine.attach("t", write("a,b\n1,2,3\n"))
    with pytest.raises(SourceError):
        engine.table("t")
    write("a,b\n1,2\n")
    assert engine.table("t").rows == 1


def test_a_relative_path_outlives_the_working_directory(engine, write, tmp_path, monkeypatch):
    write("a\n1\n")
    monkeypatch.chdir(tmp_path)
    engine.attach("t", "file.csv")
    monkeypatch.chdir("/")
    assert engine.table("t").rows == 1


def test_file_carries_options_and_hides_their_values(load, write):
    path = write("a\n1\n", "export.dat")
    assert load(File(path, format="csv"), all_varchar=True)[1] == [("1",)]
    assert repr(File("a", storage_options={"secret_key": "x"})) == "File('a', storage_options=...)"
    assert repr(File("s3://key:secret@lake/a")) == "File('s3://***')"


def test_what_cannot_be_attached_is_refused_at_once(engine, write, tmp_path):
    for source, message in [
        (tmp_path / "missing.csv", "no file matches"),
        (write("", "a.dat"), "Pass format="),
        ([write("", "a.csv"), write("", "a.json")], "differ in format"),
        ([], "expected a path"),
        (42, "not int"),
    ]:
        with pytest.raises(SourceError, match=f"Cannot read t: .*{message}"):
            engine.attach("t", source)
    assert engine.table_names() == []
