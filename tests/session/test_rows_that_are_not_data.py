"""Totals and second headers are never summed, and a doubtful column blocks only itself."""

import random

import pytest
import xlsxwriter

import thalweg
from thalweg.engines.duckdb.files.tabular import csv_file, skimming
from thalweg.engines.duckdb.files.tabular.rows import Row
from thalweg.engines.duckdb.files.tabular.totals import refuse_totals
from thalweg.engines.duckdb.instance import Instance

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
        ([*MANY, f"All,{SUM}", "Source: ONS,"], 502),
        ([*MANY, f"Yhteensä,{SUM}", "Keskiarvo,3.99"], 502),
        ([*MANY, f"Subtotal,{SUM}", *MANY, f"Subtotal,{SUM}"], 502),
        (["a,10", "b,20", "c,30", "d,50", "Total,110", "Source: ONS,"], 6),
        (["a,10", "b,20", "c,30", "d,50", "Total,110", "Average,27.5"], 6),
        (["a,10.33", "b,20.33", "c,30.33", "Total (EUR),61.00"], 5),
        (["North,1200", "South,300", "All,1500"], 4),
        (["a,10", "b,20", ",30", "c,40", "d,60", ",100", "e,1", "f,2", "g,4", "h,8"], 4),
        (["a,08:00:00", "b,07:30:00", "c,09:00:00", "Gesamt,24:30:00"], 5),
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
        [f"n,{n}" for n in (50, -20, 20, 50, 10, 30, -20, 20, 5)],
        [f"n,{n}" for n in (10, 20, 30, 60)],
        ["Coffee,4.50", "Coffee,4.50", "TotalEnergies,9.00", "Tea,3.20"],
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


def test_a_product_is_no_label(tmp_path):
    lines = ["sku,name,price", "1,Soap,2.99", "2,Milk,2.99", "3,Colgate Total,5.98", "4,Tea,3.10"]
    assert answer(tmp_path, lines) == [(4,)]


@pytest.mark.parametrize(
    ("length", "amounts"),
    [(150, [-100, -50, -20, -10, 10, 20, 50, 100]), (5, [10, 20, 30, 50, 100]), (8, range(1, 6))],
)
def test_random_amounts_are_seldom_taken_for_totals(length, amounts):
    dice, refused = random.Random(1), 0
    for _ in range(200):
        rows = [Row(line, ["x", str(dice.choice(amounts))]) for line in range(length)]
        try:
            refuse_totals("", rows, rows)
        except thalweg.SourceError:
            refused += 1
    assert refused <= 1


@pytest.mark.parametrize("formula", ["=SUM(B2:B3)", "=SUBTOTAL(109,B2:B3)", "=AVERAGE($B$2:$B$3)"])
def test_a_formula_shows_a_total(tmp_path, formula):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for line, row in enumerate([["k", "v"], ["a", 4], ["b", 6], ["c"]]):
            sheet.write_row(line, 0, row)
        sheet.write_formula("B4", formula, None, 5)
    with thalweg.connect({"t": path, "u": thalweg.File(path, footer=1)}) as db:
        with pytest.raises(thalweg.SourceError, match=r"line 4 .* total.*footer=1"):
            db.sql("FROM t").fetchall()
        assert db.sql("SELECT sum(v) FROM u").fetchall() == [(10,)]


def test_a_word_among_numbers_is_no_header(tmp_path):
    lines = ["plan,price", "Basic,Free", "Pro,10", "Team,25"]
    assert answer(tmp_path, lines) == [(3,)]
    with pytest.raises(thalweg.SourceError, match="Column price holds 'Free'"):
        answer(tmp_path, lines, "SELECT max(price) FROM t")


@pytest.mark.parametrize(
    "options",
    [{"null": ["none", "any"]}, {"all_varchar": True}, {"types": {"low": "TEXT", "high": "TEXT"}}],
)
def test_an_option_for_its_values_settles_a_row_of_words(tmp_path, options):
    lines = ["name,low,high", "Al,1,5", "Ann,none,any", "Bob,3,9", "Cy,4,11"]
    assert answer(tmp_path, lines, **options) == [(4,)]


@pytest.mark.parametrize(
    ("lines", "line"),
    [
        (["k,n", "a,10", "b,20", "c,30", ",60"], 5),
        (["k,n", "a,1", "b,2", "c,3", ",6"], 5),
        (["k,n", "a,10", ",20", "c,30", ",60"], 5),
        (["k,n", "a,10", "b,-20", "c,70", ",60"], 5),
        (["id,n,m", "1,10,1", "2,20,2", "3,30,3", ",60,6"], 5),
        (["id,k,n", "101,a,10", "102,,20", "103,c,30", "", ",,60"], 6),
        (["n", "10", "20", "30", "", "60"], 6),
        (["k,n", "a,5", "Subtotal,5", "b,1", "c,8", "Subtotal,9", "d,4"], 3),
    ],
)
def test_round_numbers_add_up_to_a_total_too(tmp_path, lines, line):
    with pytest.raises(thalweg.SourceError, match=f"line {line} .* total.*footer="):
        answer(tmp_path, lines)


@pytest.mark.parametrize("label", ["Subtotal", "Yhteensä", ""])
@pytest.mark.parametrize("amount", ["{}", "${}.00"])
def test_subtotals_are_found_far_from_both_ends(tmp_path, label, amount):
    group = [f"item{n},{amount.format(n % 7 + 1)}" for n in range(500)]
    subtotal = f"{label},{amount.format(SUM)}"
    lines = ["item,qty", *group, subtotal, *group, subtotal, *group]
    with pytest.raises(thalweg.SourceError, match=r"line 502 .* total.*footer=0"):
        answer(tmp_path, lines)
    assert answer(tmp_path, lines, footer=0) == [(1502,)]


def test_a_long_file_is_not_read_through_for_subtotals(tmp_path, monkeypatch):
    dice, parsed = random.Random(1), []
    monkeypatch.setattr(csv_file, "checkpoint", lambda: parsed.append(1))
    rows = [f"{n},{dice.lognormvariate(3, 1.5):.2f},{dice.randint(-99, 99)}" for n in range(50_000)]
    assert answer(tmp_path, ["id,amount,change", *rows]) == [(50_000,)]
    assert len(parsed) < 5_000


def ledger(subtotal, lengths, amount="{:.2f}", seed=1):
    """Groups of debits and credits. Each but the last ends with its subtotal."""
    dice, lines = random.Random(seed), ["day,memo,amount"]
    for group, length in enumerate(lengths):
        cents = [dice.randint(-90_000, 90_000) for _ in range(length)]
        memos = dice.choices(["rent", "sale", "Total Wine", ""], k=length)
        lines += [
            f"2024-01-31,{memo},{amount.format(n / 100)}"
            for memo, n in zip(memos, cents, strict=True)
        ]
        lines.append(subtotal.format(amount.format(sum(cents) / 100), group="ABCD"[group]))
    return lines[:-1]


@pytest.mark.parametrize(
    ("subtotal", "lengths", "amount"),
    [
        ("2024-01-31,Subtotal,{}", [3_000, 300], "{:.2f}"),
        ("2024-01-31,Total,{}", [500, 300], "{:.2f} EUR"),
        ("2024-01-31,Summe {group},{}", [500, 300], '"{:,.2f}"'),
        (",,{}", [500, 300], "{:.2f}"),
        (",rent,{}", [500, 700, 300], "{:.2f}"),
        ("2024-01-31,Yhteensä,{}", [500, 700, 300], "{:.2f}"),
        ("2024-01-31,{group} yhteensä,{}", [100, 700, 300], "{:.2f}"),
        ("Yhteensä,sale,{}", [500, 500, 500, 300], " {:.2f}"),
    ],
)
def test_subtotals_are_found_among_terms_that_cancel(tmp_path, subtotal, lengths, amount):
    lines = ledger(subtotal, lengths, amount)
    with pytest.raises(thalweg.SourceError, match=f"line {lengths[0] + 2} .* total.*footer=0"):
        answer(tmp_path, lines)
    assert answer(tmp_path, lines, footer=0) == [(len(lines) - 1,)]


def test_each_file_of_a_ledger_is_added_up_by_itself(tmp_path):
    (tmp_path / "0.csv").write_text("\n".join(ledger("", [400], seed=2)))
    lines = ledger(",Subtotal,{}", [500, 300])
    lines.insert(300, "")
    with pytest.raises(thalweg.SourceError, match=r"line 503 of .*a\.csv .* total"):
        answer(tmp_path, lines)


@pytest.mark.parametrize("seed", range(3))
def test_a_running_sum_that_comes_back_by_chance_is_data(tmp_path, monkeypatch, seed):
    dice, parsed = random.Random(seed), []
    monkeypatch.setattr(csv_file, "checkpoint", lambda: parsed.append(1))
    words = ["".join(dice.choices("abcdefgh", k=6)) for _ in range(3_000)]
    names = dice.choices([*words, *["All", ""] * 30], k=20_000)
    names[:300] = names[-300:] = [*words[:2], "All", *words[3:300]]
    rows = [
        f"{names[n]},{words[n // 2_000]},{dice.gauss(0, 12):.1f},"
        f"{dice.uniform(-90, 90):.4f},{dice.gauss(0, 0.02):.3f},{dice.choice([-1, 1])},"
        f"{dice.randint(-30, 30)},{(250, 250, -250, -250)[n % 4]}"
        for n in range(20_000)
    ]
    header = "name,station,celsius,latitude,return,vote,change,transfer"
    assert answer(tmp_path, [header, *rows]) == [(20_000,)]
    assert len(parsed) < 5_000


@pytest.mark.parametrize(("row", "passes"), [("{},-{}", 0), ("{},{}", 0), ("a,{1}", 1)])
def test_only_signed_numbers_beside_words_or_gaps_take_a_pass(tmp_path, monkeypatch, row, passes):
    statements, run = [], Instance.run
    monkeypatch.setattr(Instance, "run", lambda db, sql: statements.append(sql) or run(db, sql))
    numbers = [n if "-" in row or n % 2 else -n for n in range(1_000, 2_000)]
    answer(tmp_path, ["k,n", *(row.format("a" if "-" in row else 1, n) for n in numbers)])
    assert sum("UNBOUNDED PRECEDING" in sql for sql in statements) == passes


PEOPLE = ["Ann,Paris", "Bob,Rome"]


@pytest.mark.parametrize("repeats", [1, 150])
@pytest.mark.parametrize("gap", ["", ",", "\r"])
@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("name,city", PEOPLE, ["product,colour", "nut,red"]),
        ("NAME,CITY", PEOPLE, ["PRODUCT,COLOUR", "Nut,Red"]),
        ("Name,City", PEOPLE, ["Name,Team", "Ann,Red"]),
        ("Name,City", PEOPLE, ["Product,Price", "Nut,3", "Bolt,4"]),
        ("Name,Email", ["Ann,a@x.org", "Bob,b@x.org"], ["Team,Lead", "Red,Ann", "Blue,Bob"]),
        ("name,city", PEOPLE, ["Products,", "product,colour", "nut,red"]),
    ],
)
def test_a_second_table_of_text_is_refused(tmp_path, repeats, gap, header, first, second):
    lines = [header, *first * repeats, gap, *second]
    with pytest.raises(thalweg.SourceError, match=r"another header than line 1.*footer="):
        answer(tmp_path, lines)
    assert answer(tmp_path, lines, footer=len(second)) == [(2 * repeats,)]


@pytest.mark.parametrize("repeats", [1, 150])
@pytest.mark.parametrize("header", ["name,city", "Name,City"])
@pytest.mark.parametrize(
    "below", [["Cy,Oslo", "Dee,Bern"], ["Cy,NYC", "Dee,"], ["cy,Oslo", "Di,X"]]
)
def test_an_empty_row_among_text_parts_no_tables(tmp_path, repeats, header, below):
    assert answer(tmp_path, [header, *PEOPLE * repeats, "", *below]) == [(2 * repeats + 2,)]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_keep_their_numbers_across_the_pieces_of_a_file(tmp_path, monkeypatch, end):
    monkeypatch.setattr(skimming, "_PIECE_CHARACTERS", 7)
    lines = ["name,city", *PEOPLE * 150, "", "product,colour", *["nut,red"] * 300]
    with pytest.raises(thalweg.SourceError, match=r"line 303 .* another header"):
        answer(tmp_path, [end.join(lines)])
    with pytest.raises(thalweg.SourceError, match=r"line 502 .* total.*footer=1"):
        answer(tmp_path, [end.join(["item,qty", *MANY, f",{SUM}"])])


@pytest.mark.parametrize("lines", [["a@x.org", "bo@y.com"], ["nut,SKU-001", "bolt,SKU-002"]])
def test_a_code_above_its_like_is_no_name(tmp_path, lines):
    with pytest.raises(thalweg.SourceError, match="header=True or header=False"):
        answer(tmp_path, lines)
    assert answer(tmp_path, lines, header=False) == [(2,)]
