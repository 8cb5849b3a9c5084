"""A CSV file or a workbook that Thalweg wrote reads back with the rows that it was given."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from datetime import datetime

import duckdb
import pyarrow as pa
import pytest

import thalweg
from thalweg.cli.printing import Printer
from thalweg.session.output import csv_signing
from thalweg.session.output.text_formats import csv

PLAIN = [("w", 1)] * 300
TABLES = {
    "one column": (["x"], [("a",), (None,), ("",), ("b",), (None,)]),
    "a name in quotes": (["round(x, 2)"], [(1.5,), (None,), (2.5,)]),
    "other delimiters": (["x"], [("a;b",), ("c;d",)]),
    "rows of NULLs": (["a", "b"], [(None, None), ("x", 1), (None, None)]),
    "a late row of NULLs": (["a", "b"], [*PLAIN, (None, None), ("x", 2)]),
    "empty strings": (["a", "b"], [("", None), ("x", ""), (" ", " "), ("y", "z")]),
    "the header again": (["a", "b"], [("x", "y"), ("a", "b")]),
    "years as names": (["region", "2025", "2026"], [("north", 1, 2)]),
    "numbers as names": (["1", "2"], [(3, 4), (5, 6)]),
    "a sum by chance": (["a", "n"], [("w", 10), ("x", 20), ("y", 30), ("z", 60)]),
    "a company named Total": (["a", "n"], [("Shell", 5), ("Total", 9)]),
    "a late company named Total": (["a", "n"], [*PLAIN, ("Total", 9)]),
    "a late total": (["a", "n"], [*PLAIN, (None, 300)]),
    "late subtotals": (["a", "n"], [*PLAIN, (None, 300), *PLAIN, (None, 300), *PLAIN]),
    "a late subtotal of terms that cancel": (
        ["a", "n"],
        [*[("in", 51), ("out", -50)] * 150, ("Subtotal", 150), *PLAIN],
    ),
    "subtotals in a later batch": (["a", "n"], [*PLAIN * 8, (None, 2400), *PLAIN]),
    "a row of NULLs in a later batch": (["a", "b"], [*PLAIN * 8, (None, None)]),
    "a total on top": (["Order ID", "n"], [(None, 300), *PLAIN]),
    "a carriage return": (["a", "n"], [("e\rf", 1)]),
    "spaces in names": (["a", " b"], [("x", " y"), ("z", "w")]),
}


def read_back(tmp_path, names, rows, suffix, **options):
    path = tmp_path / f"out.{suffix}"
    table = pa.table(list(map(list, zip(*rows, strict=True))), names=names)
    with thalweg.connect({"t": table}) as db:
        if suffix == "stream.csv":
            path.write_text("".join(csv(db.sql("FROM t"))), newline="")
        else:
            db.sql("FROM t").write(path, **options)
        db.attach("back", path)
        result = db.sql("FROM back")
        return result.columns, result.fetchall()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "stream.csv", "xlsx"])
@pytest.mark.parametrize("case", TABLES)
def test_rows_come_back(tmp_path, case, suffix):
    names, rows = TABLES[case]
    assert read_back(tmp_path, names, rows, suffix) == (names, rows)


@pytest.mark.parametrize("seed", range(25))
def test_random_text_comes_back(tmp_path, seed):
    dice = random.Random(seed)
    words = [None, None, "", " ", "a", "b", "x,y", 'q"', "l\nm", "#", "p;q", "Total", "t\tu"]
    names = dice.sample(["a", "b", "Total", "p;q", "x,y"], dice.randint(1, 3))
    rows = [tuple(dice.choice(words) for _ in names) for _ in range(dice.randint(1, 8))]
    rows.insert(dice.randint(0, len(rows)), ("word",) * len(names))
    assert read_back(tmp_path, names, rows, "csv") == (names, rows)


def test_an_ordinary_export_is_as_duckdb_writes_it(tmp_path):
    read_back(tmp_path, ["a", "b"], [("x", None), ("", 2)], "csv")
    assert (tmp_path / "out.csv").read_text() == 'a,b\nx,\n"",2\n'


def test_other_readers_ignore_the_signature(tmp_path):
    names, rows = TABLES["rows of NULLs"]
    read_back(tmp_path, names, rows, "csv")
    assert (tmp_path / "out.csv").read_text() == '"a",b\n,\nx,1\n,\n'
    theirs = duckdb.read_csv(str(tmp_path / "out.csv"))
    assert (theirs.columns, theirs.fetchall()) == (names, rows)


def test_each_file_of_a_partitioned_export_is_signed_for_itself(tmp_path):
    with thalweg.connect() as db:
        values = "FROM (VALUES (1, NULL), (1, 'x'), (2, 'y')) AS t(k, v)"
        db.sql(f"COPY ({values}) TO '{tmp_path / 'out'}' (FORMAT csv, PARTITION_BY k)")
        db.attach("back", tmp_path / "out")
        rows = db.sql("SELECT k, v FROM back ORDER BY ALL").fetchall()
    assert rows == [(1, "x"), (1, None), (2, "y")]


@pytest.mark.parametrize("suffix", ["jsonl", "xlsx"])
def test_apostrophes_are_quotes_only_in_csv(tmp_path, suffix):
    rows = [(1, "'a'"), (2, "'b'")]
    assert read_back(tmp_path, ["n", "s"], rows, suffix) == (["n", "s"], rows)


@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize(
    "keys",
    [[9.5, 10.25], [False, True], [datetime(2026, 1, 1, 9), datetime(2026, 1, 2)], ["007", "12"]],
)
def test_partition_keys_come_back(tmp_path, keys, format):
    with thalweg.connect({"t": pa.table({"k": keys, "v": [1, 2]})}) as db:
        db.sql(f"COPY (FROM t) TO '{tmp_path / 'out'}' (FORMAT {format}, PARTITION_BY k)")
        db.attach("back", tmp_path / "out")
        assert db.sql("SELECT k FROM back ORDER BY k").fetchall() == [(key,) for key in keys]


def rows_of(path, **options):
    with thalweg.connect({"back": thalweg.File(path, **options)}) as db:
        return db.sql("FROM back").fetchall()


@pytest.mark.parametrize(
    ("written", "width"),
    [
        ("FORCE_QUOTE *", 1),
        ("FORCE_QUOTE (b)", 2),
        ("HEADER false", 1),
        ("HEADER false", 2),
        ("HEADER false, FORCE_QUOTE *", 2),
    ],
)
def test_an_empty_row_that_no_sign_can_mark_needs_an_option(tmp_path, written, width):
    rows = [(value,) * width for value in (None, "x", None, "y", None)]
    table = pa.table(list(map(list, zip(*rows, strict=True))), names=["a", "b"][:width])
    with thalweg.connect({"t": table}) as db:
        copy = f"COPY (FROM t) TO '{tmp_path / 'out.csv'}' ({written}"
        with pytest.raises(thalweg.DataError, match=r"Line \d .*KEEP_EMPTY_ROWS"):
            db.sql(copy + ")")
        assert not list(tmp_path.iterdir())
        db.sql(copy + ", KEEP_EMPTY_ROWS)")
    header = "HEADER" not in written
    assert rows_of(tmp_path / "out.csv", header=header, keep_empty_rows=True) == rows


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        ('"a","n"\n,\n"x","1"\n', {}, [(None, None), ("x", 1)]),
        ('a,n\n"x","1"\n,\n', {}, [("x", 1), (None, None)]),
        (',\n"7","1"\n', {"header": False}, [(None, None), (7, 1)]),
        ('"a","n"\n,\n"x","1"\n', {"keep_empty_rows": False}, [("x", 1)]),
        ('"a",n\n,\nx,1\n', {"keep_empty_rows": False}, [("x", 1)]),
        ('"a","n"\n,\n"x",1\n', {}, [("x", 1)]),  # as a spreadsheet quotes
        ('"a","n"\n,\n"x","y"\n', {}, [("x", "y")]),
        (",\nx,1\n,\n", {"header": False}, [("x", 1)]),
        ("a,n\nx,1\n\na,n\n,\n", {"keep_empty_rows": True}, [("x", 1), (None, None)]),
        ("#\nn\n1\n# c\n\n", {"keep_empty_rows": True, "comment": "#"}, [(1,), (None,)]),
    ],
)
def test_bare_delimiters_are_data_where_even_numbers_are_quoted(tmp_path, text, options, rows):
    (tmp_path / "in.csv").write_text(text)
    assert rows_of(tmp_path / "in.csv", **options) == rows


@pytest.mark.parametrize("mode", ["w", "a"])
@pytest.mark.parametrize(("empty", "header"), [(5, '"é",n'), (9_000, '"é",n'), (-1, "é,n")])
def test_a_redirected_result_is_signed_for_a_late_row(tmp_path, monkeypatch, mode, empty, header):
    monkeypatch.setattr(csv_signing, "_HELD_CHARACTERS", 100)
    query = f"SELECT nullif(i, {empty}) AS é, é AS n FROM range(10000) t(i)"
    path = tmp_path / "out.csv"
    with thalweg.connect() as db, path.open(mode, encoding="utf-8") as out, redirect_stdout(out):
        Printer(db, "csv").run(f"SELECT 1 AS before; {query}; SELECT 2 AS after")
    lines = ["," if i == empty else f"{i},{i}" for i in range(10_000)]
    assert path.read_text("utf-8").splitlines() == ["before", "1", header, *lines, "after", "2"]


@pytest.mark.parametrize("names", ["a, a AS b", "a", "a, a AS b, a"])
def test_a_long_stream_is_signed_before_its_rows_are_known(tmp_path, monkeypatch, names):
    monkeypatch.setattr(csv_signing, "_HELD_CHARACTERS", 100)
    query = f"SELECT {names} FROM (SELECT nullif(i, 4000) AS a FROM range(5000) t(i))"
    with thalweg.connect() as db:
        (tmp_path / "out.csv").write_text("".join(csv(db.sql(query))))
        assert rows_of(tmp_path / "out.csv") == db.sql(query).fetchall()


def test_an_export_to_a_pipe_is_signed(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with thalweg.connect() as db, ThreadPoolExecutor() as threads:
        text = threads.submit(pipe.read_text)
        db.sql(f"COPY (SELECT nullif(i, 4000) AS a, a AS b FROM range(5000) t(i)) TO '{pipe}'")
    (tmp_path / "out.csv").write_text(text.result())
    assert rows_of(tmp_path / "out.csv")[3999:4001] == [(3999, 3999), (None, None)]


@pytest.mark.parametrize(
    ("name", "written", "options"),
    [
        ("out.csv", "(FORCE_QUOTE *)", {}),
        ("out.txt", "", {}),
        ("out.csv", "(DATEFORMAT '%d.%m.%Y')", {}),
        ("out.csv", "(NULL '')", {}),
        ("out.csv.gz", "(COMPRESSION gzip)", {}),
        ("out.csv", "(DELIMITER ':')", {"delimiter": ":"}),
        ("out.xlsx", "(HEADER false)", {}),
        ("out.xlsx", "(HEADER false)", {"header": False}),
    ],
)
def test_empty_rows_come_back_under_other_options(tmp_path, name, written, options):
    rows = [(None, None, None), ("x", "", None), ("", "y", None), (None, None, None)]
    with thalweg.connect({"t": pa.table(list(zip(*rows, strict=True)), names=[*"abc"])}) as db:
        db.sql(f"COPY (FROM t) TO '{tmp_path / name}' {written}")
    assert rows_of(tmp_path / name, **options) == rows


def test_a_blank_line_inside_a_value_is_no_empty_row(tmp_path):
    rows = [("x\n\ny", 1), (",", None)]
    with thalweg.connect({"t": pa.table(list(zip(*rows, strict=True)), names=[*"ab"])}) as db:
        db.sql("FROM t").write(tmp_path / "out.csv", header=False)
    assert rows_of(tmp_path / "out.csv", header=False) == rows
