import gzip
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import openpyxl
import pytest
import xlsxwriter

from thalweg import SourceError

RECORDS = [
    {"id": 1, "zip": "01067", "day": "2026-03-25", "tags": ["é"]},
    {"id": 2, "zip": "10115", "day": "2026-04-01", "tags": []},
]
ARRAY = json.dumps(RECORDS, ensure_ascii=False, indent=2)
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
SAVED = {
    "array.json": ARRAY,
    "lines.json": LINES,
    "gaps.jsonl": LINES.replace("\n", "\r\n\r\n"),
    "mark.json": ARRAY.encode("utf-8-sig"),
    "wide.ndjson": LINES.encode("utf-16"),
    "packed.jsonl.gz": gzip.compress(LINES.encode()),
    "dates.json": ARRAY.replace("2026-03-25", "03/25/2026").replace("2026-04-01", "04/01/2026"),
}


@pytest.mark.parametrize("name", SAVED)
def test_json_gives_the_clean_answer(load, write, name):
    assert load(write(SAVED[name], name)) == (
        {"id": "BIGINT", "zip": "VARCHAR", "day": "DATE", "tags": "VARCHAR[]"},
        [(1, "01067", date(2026, 3, 25), ["é"]), (2, "10115", date(2026, 4, 1), [])],
    )


def test_json_types_and_keys_come_from_every_record(load, write):
    _, rows = load(write('{"a": 7}\n' * 50_000 + '{"a": 19.99, "b": "x"}\n', "a.jsonl"))
    assert (rows[0], rows[-1]) == ((7, None), (19.99, "x"))


def test_json_with_many_keys_has_a_column_for_each(load, write):
    types, rows = load(write("".join(f'{{"k{n}": {n}}}\n' for n in range(210)), "a.jsonl"))
    assert (len(types), rows[209][209]) == (210, 209)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('{"a": 1}\n{"A": 2}', [(1, None), (None, 2)]),
        ('{"a": 1, "A": 2, "d": "2026-03-25"}', [(1, 2, date(2026, 3, 25))]),
        ('{"a b!": 1, "A b!": 2}', [(1, 2)]),
    ],
)
def test_json_keys_that_differ_in_case_keep_their_values(load, write, content, rows):
    assert load(write(content, "a.jsonl"))[1] == rows


def test_json_integers_keep_every_digit(load, write):
    lines = "".join(json.dumps({"id": 10**20 + n, "x": 1e300}) + "\n" for n in (1, 2))
    assert load(write(lines, "a.jsonl"))[1] == [(10**20 + 1, 1e300), (10**20 + 2, 1e300)]


def test_an_instant_inside_a_json_object_keeps_its_zone(load, write):
    record = {"a": {"at": "2026-03-04T10:00:00.5Z"}}
    moment = datetime(2026, 3, 4, 10, 0, 0, 500_000)
    assert load(write(json.dumps(record), "a.jsonl"))[1] == [({"at": moment.replace(tzinfo=UTC)},)]


NESTINGS = [
    lambda value: value,
    lambda value: {"it's": value, "other": "2026-03"},
    lambda value: [None, value],
    lambda value: {"a": [{"b": [[value], None]}, None]},
]
INSTANT = datetime(2026, 3, 4, 8, tzinfo=UTC)


@pytest.mark.parametrize("nest", NESTINGS)
@pytest.mark.parametrize(
    ("written", "read"),
    [
        ([10**20 + 1, 1], [10**20 + 1, 1]),
        (["25/03/2026", "01/04/2026"], [date(2026, 3, 25), date(2026, 4, 1)]),
        (["2026-03-04 10:00:00 +0200"], [INSTANT]),
        (["2026-03-04T10:00+02:00", "2026-03-04T08:00:00Z"], [INSTANT, INSTANT]),
        (["1-2-3"], ["1-2-3"]),
        ([1.5, "-Infinity"], [1.5, float("-inf")]),
        ([1, "a", "b"], ["1", '"a"', '"b"']),
    ],
)
def test_json_values_read_alike_at_any_depth(load, write, nest, written, read):
    records = [{"x": nest(value), "x_1": 1} for value in written] + [{"x_1": 1}]
    _, rows = load(write(json.dumps(records), "a.json"))
    assert rows == [*((nest(value), 1) for value in read), (None, 1)]


def test_strings_among_json_numbers(load, write):
    records = [{"x": x, "o": {"x": x}, "row": [1, 2, "a"]} for x in (1.5, "n/a", "2")]
    _, rows = load(write(json.dumps(records), "a.json"))
    assert rows == [(x, {"x": x}, ["1", "2", '"a"']) for x in (1.5, None, 2)]


def test_values_in_a_json_map(load, write):
    records = [{"x": {f"k{n}": 10**20 + n}} for n in range(300)]
    types, rows = load(write(json.dumps(records), "a.json"))
    assert (types, rows) == ({"x": "MAP(VARCHAR, HUGEINT)"}, [(r["x"],) for r in records])


@pytest.mark.parametrize("values", [[2**53 + 1, 0.5], [10**40 + 1], ["03/04/2026"]])
def test_an_unclear_nested_value_fails_only_its_column(engine, load, write, values):
    path = write(json.dumps({"x": {"v": values}, "y": {"d": "2026-03-25"}}), "a.json")
    engine.attach("t", path)
    cursor = engine.cursor([engine.table("t")])
    assert cursor.execute("SELECT y.d FROM t").fetchall() == [(date(2026, 3, 25),)]
    with pytest.raises(duckdb.Error, match=rf"{values[0]}.*types=\{{'x.v\[\]': 'VARCHAR'"):
        cursor.execute("SELECT x FROM t").fetchall()
    assert load(path, types={"x.v[]": "VARCHAR"})[1][0][0] == {"v": [*map(str, values)]}


def test_json_keys_that_differ_in_case_lose_no_zone_or_digit(engine, write):
    record = {"a": 1, "A": 2, "at": ["2026-03-04T08:00:00Z"], "id": 10**20 + 1}
    engine.attach("t", write(json.dumps(record), "a.json"))
    cursor = engine.cursor([engine.table("t")])
    assert cursor.execute('SELECT "at" FROM t').fetchall() == [([INSTANT],)]
    with pytest.raises(duckdb.Error, match="may be rounded"):
        cursor.execute("SELECT id FROM t").fetchall()


def test_json_keys_that_look_like_paths(load, write):
    record = {"a.b": "x", "a": {"b": "25.03.2026", "[]": "26.03.2026", "c": {}}}
    [(dotted, inner)] = load(write(json.dumps(record), "a.json"))[1]
    assert (dotted, *inner.values()) == ("x", date(2026, 3, 25), date(2026, 3, 26), {})


def test_json_of_plain_values(load, write):
    assert load(write("[1, 2]", "a.json"))[1] == [(1,), (2,)]


def test_json_options(load, write):
    path = write('{"day": "04-03-2026", "n": "7", "s": "é"}'.encode("cp1252"), "a.json")
    with pytest.raises(SourceError, match="encoding="):
        load(path)
    with pytest.raises(duckdb.Error, match="date_format='%d-%m-%Y'"):
        load(path, encoding="cp1252")
    _, rows = load(path, encoding="cp1252", date_format="%d-%m-%Y", types={"n": "INTEGER"})
    assert rows == [(date(2026, 3, 4), 7, "é")]


def test_cut_json_is_refused(load, write):
    with pytest.raises(SourceError, match="Malformed JSON"):
        load(write(LINES[:-9], "a.jsonl"))


TABLE = [
    ["id", "zip", "price", "day", "at", "ok"],
    [1, "01067", 1.234, date(2026, 3, 4), datetime(2026, 3, 4), True],
    [2, 10115, 20, date(2026, 4, 1), datetime(2026, 4, 1, 9, 30), None],
]
TYPED = (
    dict(
        zip(TABLE[0], ["BIGINT", "VARCHAR", "DOUBLE", "DATE", "TIMESTAMP", "BOOLEAN"], strict=True)
    ),
    [tuple(TABLE[1]), (2, "10115", *TABLE[2][2:])],
)


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "my book.xlsx")
        return tmp_path / "my book.xlsx"

    return workbook


@pytest.mark.parametrize(
    "sheets",
    [
        {"a": TABLE},
        {"a": [["Sales"], [], *TABLE[:2], [], TABLE[2]]},
        {"a": [[], *([None, *row] for row in TABLE)]},
        {"a": [[f" {name} " for name in TABLE[0]], *TABLE[1:]]},
        {"notes": [["Read me"], ["first"]], "a": TABLE, "empty": []},
    ],
)
def test_workbooks_give_the_clean_answer(load, workbook, sheets):
    assert load(workbook(**sheets)) == TYPED


def test_a_cell_has_the_type_that_the_workbook_gives_it(load, workbook):
    long = timedelta(hours=30, seconds=1)
    path = workbook(a=[["x", "y", "z"], [1.234, "2,50", long], [2, "3", timedelta(hours=1)]])
    assert load(path)[1][0] == (1.234, "2,50", long)
    assert load(path, decimal_separator=",")[1][0] == (1.234, 2.5, long)


def test_a_merged_label_is_on_each_of_its_rows_and_an_amount_on_one(load, workbook):
    path = workbook(a=[["team", "who", "bonus"], ["red", "a", 50], [None, "b", None]])
    book = openpyxl.load_workbook(path)
    for span in "A2:A3", "C2:C3":
        book["a"].merge_cells(span)
    book.save(path)
    assert load(path)[1] == [("red", "a", 50), ("red", "b", None)]


def test_a_formula_that_was_never_computed_is_refused(load, workbook):
    path = workbook(plain=[["x", "y"], [1, 2]], derived=[["x", "y"], [1, "=A2+1"]])
    assert load(path, sheet="plain")[1] == [(1, 2)]
    with pytest.raises(SourceError, match=r"cell B2 .* no saved value"):
        load(path, sheet="derived")


def test_several_sheets_need_a_choice(load, workbook):
    path = workbook(old=[["x", "y"], [1, 2]], new=TABLE)
    for options in {}, {"sheet": "newer"}, {"sheet": 2}:
        with pytest.raises(SourceError, match=r"sheet= with one of \['old', 'new'\]"):
            load(path, **options)
    assert load(path, sheet="new") == load(path, sheet=1) == TYPED


def test_a_broken_workbook_is_refused(load, write):
    with pytest.raises(SourceError, match="is no workbook"):
        load(write("a,b\n", "a.xlsx"))


def test_json_keeps_the_digits_that_a_double_would_lose(load, write):
    lines = '{"a": 1234567890123456.78, "b": [1.000000000000000001], "c": 0.30000000000000004}\n'
    _, rows = load(write(lines + '{"a": -5.125, "b": [], "c": 1e-7}', "a.jsonl"))
    assert rows == [
        (Decimal("1234567890123456.78"), [Decimal("1.000000000000000001")], 0.1 + 0.2),
        (Decimal("-5.125"), [], 1e-7),
    ]


def test_json_prices_in_strings_are_numbers(load, write):
    types, rows = load(
        write('[{"p": "9.50", "v": "3.1"}, {"p": "1200.00", "v": "3.10"}]', "a.json")
    )
    assert types == {"p": "DECIMAL(18,2)", "v": "VARCHAR"}
    assert rows == [(Decimal("9.50"), "3.1"), (1200, "3.10")]


def test_text_cells_are_no_times(load, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["terms", "verse"])
        sheet.write_row(1, 0, ["30 days", "3:16"])
    assert load(path)[1] == [("30 days", "3:16")]
