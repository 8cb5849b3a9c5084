import datetime
import json
import os
import threading

import duckdb
import openpyxl
import pytest

import thalweg
from thalweg.session.output import workbook

FIRST = "SELECT id, note FROM shop.orders WHERE id < 3 ORDER BY id"
NAMES = ["r.parquet", "r.csv", "r.csv.gz", "r.tsv", "r.json", "r.jsonl", "r.xlsx"]


def by_copy(db, sql, path):
    return db.sql(f"COPY ({sql}) TO '{path}'").rows_written


def by_write(db, sql, path):
    return db.sql(sql).write(path)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize("export", [by_copy, by_write])
@pytest.mark.parametrize("name", NAMES)
def test_an_export_reads_back_and_a_failed_one_leaves_it_whole(db, folder, export, name):
    path = folder / name
    assert export(db, FIRST, path) == 2
    db.attach("back", path)
    assert db.sql("FROM back").fetchall() == [(1, "note 1"), (2, "note 2")]
    before = path.read_bytes()
    failing = "SELECT if(id < 4999, id, error('late')) AS id FROM shop.orders"
    with pytest.raises(thalweg.Error, match="late"):
        export(db, failing, path)
    assert path.read_bytes() == before
    assert list(folder.iterdir()) == [path]


def test_a_cancelled_export_leaves_the_old_file(db, folder):
    path = folder / "r.csv"
    path.write_text("old")
    db.create_function("stop", lambda n: db.cancel() or n, ["BIGINT"], "BIGINT", side_effects=True)
    with pytest.raises(thalweg.Cancelled):
        by_copy(db, "SELECT if(i = 300_000, stop(i), i) FROM range(10_000_000) t(i)", path)
    assert [file.read_text() for file in folder.iterdir()] == ["old"]


def test_an_export_keeps_permissions_links_and_pipes(db, folder):
    (private := folder / "private.csv").touch(0o600)
    (link := folder / "link.csv").symlink_to(private)
    by_write(db, "SELECT 1 AS a", link)
    assert link.is_symlink()
    assert (private.read_text(), private.stat().st_mode & 0o777) == ("a\n1\n", 0o600)
    os.mkfifo(pipe := folder / "pipe.jsonl")
    writer = threading.Thread(target=by_write, args=(db, "SELECT 1 AS a", pipe))
    writer.start()
    assert pipe.read_text() == '{"a":1}\n'
    writer.join()
    assert pipe.is_fifo()


def test_copy_takes_duckdbs_options(db, folder):
    db.sql(f"COPY people (name) TO '{folder}/p.txt' (FORMAT csv, HEADER false)")
    assert (folder / "p.txt").read_text() == "Ada\nGrace\n"
    partitioned = f"COPY ({FIRST}) TO '{folder}/parts' (FORMAT parquet, PARTITION_BY (id))"
    db.sql(partitioned)
    assert sorted(path.name for path in (folder / "parts").iterdir()) == ["id=1", "id=2"]
    with pytest.raises(thalweg.Error, match="already holds files"):
        db.sql(partitioned)
    db.sql(f"CREATE TABLE t (name TEXT); COPY t FROM '{folder}/p.txt' (HEADER false)")
    assert db.sql("FROM t").fetchall() == [("Ada",), ("Grace",)]


@pytest.mark.parametrize("export", [by_copy, by_write])
def test_parquet_keeps_every_digit_of_a_sum(db, folder, export):
    export(
        db, "SELECT sum(id + 9007199254740993) FROM shop.orders WHERE id = 2", folder / "s.parquet"
    )
    assert duckdb.read_parquet(str(folder / "s.parquet")).fetchall() == [(9007199254740995,)]


def test_json_is_strict(db, folder):
    by_write(db, "SELECT 1 AS a, ['inf'::DOUBLE] AS a, 'NaN \" NaN' AS s", folder / "r.json")
    rows = json.loads((folder / "r.json").read_text(), parse_constant=pytest.fail)
    assert rows == [{"a": 1, "a_1": ["Infinity"], "s": 'NaN " NaN'}]


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        *(
            (f"'{text}'", text)
            for text in ("=1+1", "{=A1}", "+1", "@A1", "007", "http://a.example")
        ),
        ("'<r><t>a</t></r>'", "<r><t>a</t></r>"),
        ("1234567890123456789", "1234567890123456789"),
        ("123456789012345", 123456789012345),
        ("-10.50", -10.5),
        ("0.1::FLOAT", 0.1),
        ("'nan'::DOUBLE", "nan"),
        ("true", True),
        ("DATE '2024-02-29'", datetime.datetime(2024, 2, 29)),
        ("DATE '1899-01-01'", "1899-01-01"),
        ("TIMESTAMPTZ '2024-01-01 10:00+02'", datetime.datetime(2024, 1, 1, 8)),
        ("TIME '01:02:03'", datetime.time(1, 2, 3)),
        ("[1, 2]", "[1, 2]"),
        ("NULL", None),
    ],
)
def test_a_workbook_keeps_each_value(db, folder, sql, value):
    db.sql(f"COPY (SELECT {sql} AS \"=A1\") TO '{folder}/r.xlsx' (FORMAT xlsx, SHEET 'Mine')")
    sheet = openpyxl.load_workbook(folder / "r.xlsx")["Mine"]
    assert (sheet["A1"].value, sheet["A2"].value) == ("=A1", value)
    assert "f" not in (sheet["A1"].data_type, sheet["A2"].data_type)


def test_what_cannot_be_written_is_refused(db, folder, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_ROWS", 2)
    for sql, name, message in [
        (FIRST, "r.xlsx", "at most 2 rows"),
        ("SELECT repeat('a', 40000) AS long", "r.xlsx", "long has a value past"),
        (FIRST, "r.pdf", "Cannot tell how"),
        (FIRST, "missing/r.csv", "No such file"),
    ]:
        with pytest.raises(thalweg.Error, match=message):
            by_write(db, sql, folder / name)
    assert not list(folder.iterdir())
