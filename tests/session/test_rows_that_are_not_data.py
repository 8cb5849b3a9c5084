"""Totals and second headers are never summed, and a doubtful column blocks only itself."""

import pytest

import thalweg

MANY = [f"item{n},{n % 7 + 1}" for n in range(500)]
SUM = sum(n % 7 + 1 for n in range(500))


def answer(tmp_path, lines, sql="SELECT count(*) FROM t", **options):
    (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
    with thalweg.connect({"t": thalweg.File(tmp_path / "*.csv", **options)}) as db:
        return db.sql(sql).fetchall()


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ([*MANY, f"Yhteensä,{SUM}"], 502),
        ([f"Kaikki,{SUM}", *MANY], 2),
        (["All (total),7", "nut,3", "bolt,4"], 2),
        (["nut,3", "bolt,4", "Subtotal,7", "pin,5", "cog,6", "Subtotal,11"], 4),
        (["a,$10.50", "b,$4.00", "c,$9.00", "North,$23.50", "d,$7", "e,$8", "f,$9", "S,$24"], 5),
    ],
)
def test_a_total_is_refused_wherever_it_stands(tmp_path, rows, line):
    with pytest.raises(thalweg.SourceError, match=f"line {line} .* total.*footer=0"):
        answer(tmp_path, ["item,qty", *rows])
    assert answer(tmp_path, ["item,qty", *rows], footer=0) == [(len(rows),)]


def test_a_total_is_found_in_one_file_of_many(tmp_path):
    (tmp_path / "b.csv").write_text("\n".join(["item,qty", *MANY, f",{SUM}"]))
    with pytest.raises(thalweg.SourceError, match=r"line 502 of .*b\.csv"):
        answer(tmp_path, ["item,qty", *MANY])


@pytest.mark.parametrize(
    "rows",
    [
        ["Heat,1", "Up,2", "Total Recall,3", "Jaws,4"],
        ["Winter,4", "Spring,5", "Summer,9", "Autumn,2"],
        [f"n,{n}" for n in (1, 2, 3, 5, 8, 13, 21, 34, 55, 89)],
        [f"n,{n}" for n in (60, 30, 20, 10)],
    ],
)
def test_sums_by_chance_are_data(tmp_path, rows):
    assert answer(tmp_path, ["name,n", *rows]) == [(len(rows),)]


@pytest.mark.parametrize("second", ["Day,Sessions", "Day,Q1"])
def test_a_second_table_is_found_far_down(tmp_path, second):
    with pytest.raises(thalweg.SourceError, match=r"line 503 .* another header"):
        answer(tmp_path, ["item,qty", *MANY, "", second, "mon,200", "tue,71"])


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["80", "?", "9"], r"'\?'.*null="),
        (["80", "12O", "9"], "'12O'.*types="),
        (['"1,234"', '"2,345"'], "'1,234'.*decimal_separator="),
    ],
)
def test_a_doubtful_column_names_its_value_and_spares_the_rest(tmp_path, values, cause):
    lines = ["n,v", *(f"1,{value}" for value in values)]
    assert answer(tmp_path, lines, "SELECT sum(n) FROM t") == [(len(values),)]
    for sql in "SELECT sum(v) FROM t", "SELECT n FROM t WHERE v > 3", "FROM t":
        with pytest.raises(thalweg.SourceError, match=f"^Column v holds {cause}"):
            answer(tmp_path, lines, sql)


@pytest.mark.parametrize("codes", [["536365", "C536379", "536366"], ["7", "12a", "130", "9b", "1"]])
def test_codes_among_whole_numbers_are_text(tmp_path, codes):
    lines = ["n,v", *(f"1,{code}" for code in codes)]
    assert answer(tmp_path, lines, "SELECT v FROM t") == [(code,) for code in codes]


def test_durations_sort_by_length(tmp_path):
    lines = ["n,v", "1,9 days 01:00:00", "2,10 days", "3,-1 days +23:00:00", "4,1 mon 2 days"]
    assert answer(tmp_path, lines, "SELECT n FROM t ORDER BY v") == [(3,), (1,), (2,), (4,)]
