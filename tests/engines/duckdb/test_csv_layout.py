"""However a table was saved, it reads as the clean file does, or the message says what to pass."""

import bz2
import gzip
from datetime import date

import pytest

from thalweg import SourceError

CLEAN = 'id,name,price,day\n1,Zoë,1.5,2026-03-25\n2,"Smith, J",20.25,2026-04-01\n'
SEMICOLONS = "id;name;price;day\n1;Zoë;1,5;25.03.2026\n2;Smith, J;20,25;01.04.2026\n"
TYPES = {"id": "BIGINT", "name": "VARCHAR", "price": "DOUBLE", "day": "DATE"}
ROWS = [(1, "Zoë", 1.5, date(2026, 3, 25)), (2, "Smith, J", 20.25, date(2026, 4, 1))]
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)

SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "separator line": "sep=;\n" + SEMICOLONS,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "empty lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty cells": HEADER + ",,,\n" + FIRST + SECOND + ",,,\n",
    "line of spaces": HEADER + FIRST + "   \n" + SECOND,
    "title": "Sales\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "title with a comma": "Sales, 2026\n" + SEMICOLONS,
    "preamble": "Sales\nExported,2026-05-01\nBy,Ann\n\n" + CLEAN,
    "spaces around headers": " id ,name , price,day \n" + FIRST + SECOND,
    "space after delimiters": SEMICOLONS.replace(";", "; "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "left margin": "".join(f",{line}" for line in (HEADER, FIRST, SECOND)),
    "joined end to end": HEADER + FIRST + HEADER + SECOND,
}


@pytest.mark.parametrize("saved", SAVED)
def test_gives_the_clean_answer(load, write, saved):
    assert load(write(SAVED[saved])) == (TYPES, ROWS)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2)])
@pytest.mark.parametrize("saved", ["clean", "title"])
def test_compressed(load, write, suffix, module, saved):
    assert load(write(module.compress(SAVED[saved].encode()), f"a.csv.{suffix}")) == (TYPES, ROWS)


@pytest.mark.parametrize("name", ["my file.csv", 'it\'s "x".csv', "a[1].csv", "a*.csv", "é%.CSV"])
def test_odd_paths_name_one_file(load, write, name):
    write("other\n1\n", "a1.csv")
    assert load(write(CLEAN, name)) == (TYPES, ROWS)


NEED_AN_OPTION = [
    (CLEAN.encode("cp1252"), "not utf-8 text.*encoding=", {"encoding": "cp1252"}),
    (CLEAN + "Total,,21.75,\n", "line 4 .* total.*footer=1", {"footer": 1}),
    (CLEAN + "Gesamtbetrag,,21.75,\n", "line 4 .* total.*footer=1", {"footer": 1}),
    (CLEAN + "\nSource: sales\n", "line 5 .* 1 fields.*footer=", {"footer": 1}),
    (HEADER + "# checked\n" + FIRST + SECOND, "line 2 .* 1 fields", {"comment": "#"}),
    ("Item,,Sale\n" + CLEAN, "line 2 .* another header.*skip=", {"skip": 1}),
]


@pytest.mark.parametrize(("content", "message", "options"), NEED_AN_OPTION)
def test_an_option_settles_it(load, write, content, message, options):
    with pytest.raises(SourceError, match=f"Cannot read t: .*{message}"):
        load(write(content))
    assert load(write(content), **options) == (TYPES, ROWS)


@pytest.mark.parametrize("rows", [2, 30_000])
@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("5,6,7\n", "has 3 fields"),
        ("5,6,\n", "has 3 fields"),
        ("5\n", "has 1 fields"),
        ('5,"6\n7,8\n', "unterminated quote"),
    ],
)
def test_a_ragged_row_is_refused(load, write, rows, last, message):
    with pytest.raises(SourceError, match=f"(?s){rows + 2}.*{message}"):
        load(write("a,b\n" + "1,2\n" * rows + last))


def test_a_wrong_encoding_is_noticed_far_down(load, write):
    path = write(b"a,b\n" + b"1,x\n" * 30_000 + "2,5 €\n".encode("cp1252"))
    with pytest.raises(SourceError, match="encoding='cp1252'"):
        load(path)
    assert load(path, encoding="cp1252")[1][-1] == (2, "5 €")


@pytest.mark.parametrize(
    ("content", "options", "names", "rows"),
    [
        ("a,b\n#1,x\n#2,y\nz,w\n", {}, "a b", [("#1", "x"), ("#2", "y"), ("z", "w")]),
        ("a,b\n'x',1\ny,2\n", {}, "a b", [("'x'", 1), ("y", 2)]),
        ("a,b\nx,1\ny,2\nz,3\n", {}, "a b", [("x", 1), ("y", 2), ("z", 3)]),
        ("a,b\nx,1\ny,2\nTotally,4\n", {}, "a b", [("x", 1), ("y", 2), ("Totally", 4)]),
        ("a,b\nx,1,\ny,2,\n", {}, "a b", [("x", 1), ("y", 2)]),
        ('a,b\n5" nail,1\n"x,y",2\n', {}, "a b", [('5" nail', 1), ("x,y", 2)]),
        ('T\na,b\n"x\r\n\n""y""",1\n', {}, "a b", [('x\r\n\n"y"', 1)]),
        ('A Title\na,b\n"x\\"y",C:\\d\n', {}, "a b", [('x"y', "C:\\d")]),
        ("a,b\n1,x|y|z\n2,p|q|r\n", {}, "a b", [(1, "x|y|z"), (2, "p|q|r")]),
        ("a;b\n1,5;2,5\n3,5;4,5\n", {}, "a b", [(1.5, 2.5), (3.5, 4.5)]),
        ("a\nx\n\na\n", {}, "a", [("x",), ("a",)]),
        ('a\n"x, y"\nz\n', {}, "a", [("x, y",), ("z",)]),
        ("a,b\n", {}, "a b", []),
        (",a\n0,x\n1,y\n", {}, "column0 a", [(0, "x"), (1, "y")]),
        (",0\nx,1.5\ny,2.5\n", {}, "column0 0", [("x", 1.5), ("y", 2.5)]),
        (",2024,2025\n7,1,2\n", {}, "column0 2024 2025", [(7, 1, 2)]),
        (",1.5\n7,2.5\n", {}, "column0 column1", [(None, 1.5), (7, 2.5)]),
        ('"Sales report"\n\nk,v\na,1\n', {}, "k v", [("a", 1)]),
        ('"Sales report",,\nk,v,w\na,1,2\n', {}, "k v w", [("a", 1, 2)]),
        ("a,A,a_1\n1,2,3\n", {}, "a A_2 a_1", [(1, 2, 3)]),
        ('{0},"x""y",it\'s\n1,2,3\n', {}, "{0} x\"y it's", [(1, 2, 3)]),
        ("a,\nx,y\nz,w\n", {"skip": 0}, "a column1", [("x", "y"), ("z", "w")]),
        ("Title\n\na\n1\n", {"skip": 1}, "a", [(1,)]),
        ("1,2\n3,4\n", {}, "column0 column1", [(1, 2), (3, 4)]),
        ("1,x\n2,y\n", {"header": False}, "column0 column1", [(1, "x"), (2, "y")]),
        ("land,2025\nx,1\n", {"header": True}, "land 2025", [("x", 1)]),
        ("a,b,c\n1,2\n3,4,5\n", {"null_padding": True}, "a b c", [(1, 2, None), (3, 4, 5)]),
        ("a,b\nx,1\nTotal,1\n", {"footer": 0}, "a b", [("x", 1), ("Total", 1)]),
        ("a,b\nTotal,1\nx,1\n", {}, "a b", [("Total", 1), ("x", 1)]),
        ('a b\n"x 1\n', {"delimiter": " ", "quote": ""}, "a b", [('"x', 1)]),
    ],
)
def test_every_row_is_kept_as_written(load, write, content, options, names, rows):
    types, found = load(write(content), **options)
    assert (list(types), found) == (names.split(), rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,x\n2,y\n", "header=True or header=False"),
        ("price\n1,5\n2,5\n", "header=True or header=False"),
        ("a;b, eur\n1;2,5\n3;4,5\n", "delimiter="),
        ("name\nAnn\nSmith, J\n", "line 3 .* delimiter="),
        ("a,b\nx,12.5\ny,-30\nz,41\nYhteensä,23.5\n", "line 5 .* total"),
        ("a;b\nx;1.200,5\ny;30\nz;41\n;1.271,5\n", "line 5 .* total"),
        ("a,b\nx,1\ny,2\n\nweek,visits\n1,5\n2,6\n", "line 5 .* another header"),
        ("town,rain\n,mm\nx,1\ny,2\n", "line 2 .* another header"),
        ("a,b,c\nx,1,\ny,1,500,\nz,2,n\n", "line 3 .* 4 fields"),
        ('a,"b,"c"\nx,1,"p"\ny,2,"q"\n', "line 2"),
        ('"Order ID",Customer,Amount\n1,Ann,10\n2,Bob,25\n,Total,35\n', "line 4 .* total"),
        ('"Name","Amount #"\na,10\nb,25\nTotal,35\n', "line 4 .* total"),
        ("", "is empty"),
    ],
)
def test_an_unclear_layout_is_refused(load, write, content, message):
    with pytest.raises(SourceError, match=message):
        load(write(content))
