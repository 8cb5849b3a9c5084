from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pytest

import thalweg
from thalweg import DataError, SourceError

MARCH_4, MARCH_25 = date(2026, 3, 4), date(2026, 3, 25)


@pytest.fixture
def column(load, write):
    """The type and values of a column that holds these texts."""

    def column(texts, separator=",", **options):
        lines = [f"k{separator}v", *(f'k{separator}"{text}"' for text in texts)]
        types, rows = load(write("\n".join(lines)), **options)
        return types["v"], [value for _, value in rows]

    return column


@pytest.mark.parametrize(
    ("texts", "type", "values"),
    [
        (["1", "-20", ""], "BIGINT", [1, -20, None]),
        ([" 1 ", "NA", "#DIV/0!"], "BIGINT", [1, None, None]),
        (["1", str(2**70)], "HUGEINT", [1, 2**70]),
        (["1", ".5", "1e3", "1.234"], "DOUBLE", [1, 0.5, 1000, 1.234]),
        (["1.234"], "DOUBLE", [1.234]),
        (["1,234,567", "12"], "BIGINT", [1234567, 12]),
        (["1,234.50", "1'000.25", "2 000.5"], "DOUBLE", [1234.5, 1000.25, 2000.5]),
        (["(1,000.5)", "2.5-", "−3", "1e-2"], "DOUBLE", [-1000.5, -2.5, -3, 0.01]),
        (["+1,000.5", "12,34,567.25"], "DOUBLE", [1000.5, 1234567.25]),
        (["$7.25", "-$1,250.50", "($3)", "$-4"], "DOUBLE", [7.25, -1250.5, -3, -4]),
        (["7.5 €", "80€"], "DOUBLE", [7.5, 80]),
        (["7%", "-12.5 %", "100%"], "DOUBLE", [0.07, -0.125, 1]),
        (["9:30:00", "38:00:05"], "INTERVAL", [timedelta(hours=9.5), timedelta(0, 136_805)]),
        (
            ["2026-03-04 10:00:00 -0500"],
            "TIMESTAMP WITH TIME ZONE",
            [datetime(2026, 3, 4, 15, tzinfo=UTC)],
        ),
        (["TRUE", "false"], "BOOLEAN", [True, False]),
        (["9:30", "17:00:05"], "TIME", [time(9, 30), time(17, 0, 5)]),
        (
            ["2026-03-04T10:00", "2026-03-25"],
            "TIMESTAMP",
            [datetime(2026, 3, 4, 10), datetime(2026, 3, 25)],
        ),
        (["3/25/2026 1:05 PM"], "TIMESTAMP", [datetime(2026, 3, 25, 13, 5)]),
        (
            ["2026-03-04T10:00:00+02:00"],
            "TIMESTAMP WITH TIME ZONE",
            [datetime(2026, 3, 4, 8, tzinfo=UTC)],
        ),
        (["USD 9.50", "USD -1,200.00"], "DOUBLE", [9.5, -1200]),
        (["9,50 kr.", "1.200,00 kr."], "DOUBLE", [9.5, 1200]),
        (["R$ 9,50", "R$ 1.200,00"], "DOUBLE", [9.5, 1200]),
        (["CA$9.50", "CA$80"], "DOUBLE", [9.5, 80]),
        ([" $  9.50 ", " $-   ", " $(80.00)"], "DOUBLE", [9.5, 0, -80]),
        (["+5", "-12", "+100"], "BIGINT", [5, -12, 100]),
        (["9:05 AM", "1:00 pm"], "TIME", [time(9, 5), time(13)]),
        (["PT1H30M", "PT45M", "PT2.5S"], "INTERVAL", [timedelta(0, s) for s in (5400, 2700, 2.5)]),
        (["1 day, 2:00:00", "0:30:00"], "INTERVAL", [timedelta(hours=26), timedelta(hours=0.5)]),
        (
            ["Wed, 04 Mar 2026 10:00:00 +0200", "Wed, 04 Mar 2026 08:00:00 GMT"],
            "TIMESTAMP WITH TIME ZONE",
            [datetime(2026, 3, 4, 8, tzinfo=UTC)] * 2,
        ),
        (
            ["Wed Mar 04 2026 10:00:00 GMT+0100 (Central European Standard Time)"],
            "TIMESTAMP WITH TIME ZONE",
            [datetime(2026, 3, 4, 9, tzinfo=UTC)],
        ),
        (["1234567890123456.78", "5"], "DECIMAL(38,2)", [Decimal("1234567890123456.78"), 5]),
        (["1.000000000000000001"], "DECIMAL(38,18)", [Decimal("1.000000000000000001")]),
        (
            ["0.30000000000000004", "0.10000000000000001", "2.500000000000000000"],
            "DOUBLE",
            [0.1 + 0.2, 0.1, 2.5],
        ),
        (["01/01/2026"], "DATE", [date(2026, 1, 1)]),
    ],
)
def test_spellings(column, texts, type, values):
    assert column(texts) == (type, values)


@pytest.mark.parametrize(
    "texts",
    [
        ["2026-03-04", "2026-03-25"],
        ["2026/3/4", "2026/03/25"],
        ["04.03.2026", "25.03.2026"],
        ["04/03/2026", "25/03/2026"],
        ["3/4/2026", "3/25/2026"],
        ["3/4/26", "3/25/26"],
        ["04-03-2026", "25-03-2026"],
        ["4 Mar 2026", "25 March 2026"],
        ["Mar 4, 2026", "March 25, 2026"],
        ["Wednesday, March 4, 2026", "Wednesday, March 25, 2026"],
        ["04MAR2026", "25MAR2026"],
        ["04-Mar-26", "25-MAR-26"],
    ],
)
def test_dates(column, texts):
    assert column(texts) == ("DATE", [MARCH_4, MARCH_25])


@pytest.mark.parametrize(
    "texts",
    [
        ["00123", "10115"],
        ["+4930123", "+441234"],
        ["12E345678", "12E34"],
        ["192.168.100.200"],
        ["123 456 789"],
        ["(2019)", "1"],
        ["NA", "DE"],
        ["NA"],
        ["20-45-77"],
        ["1.2.3"],
        ["7", "red", "blue"],
        [" padded "],
        ["+49", "+1"],
        ["iOS 17.1", "iOS 9.3"],
        ["12 May Street"],
        ["007", "12", "345"],
        ["2000", "75001"] * 150 + ["SW1A 1AA"],
        ["8", "10", "12", "S", "M"],
        ["30 days", "60 days", "Prepaid"],
    ],
)
def test_text_stays_text(column, texts):
    assert column(texts) == ("VARCHAR", texts)


@pytest.mark.parametrize(
    ("texts", "advice"),
    [
        (["80", "?", "9"], "null='[?]'"),
        (["7"] * 300 + ["unknown"], "null='unknown'"),
        (["9.5", "about 12", "100.25"], "holds 'about 12'"),
        (["$5", "€4"], "units differ"),
        (["9.50 CR", "1200.00 DR"], "'9.50 CR' and '1200.00 DR'"),
        (["38:30", "112:05"], "types="),
        (["Jan-26", "Feb-26"], "date_format="),
        (["1st May 2026"], "date_format="),
        (["609", "-", "9"], "null='-'"),
        (["0.5", "12345678901234567"], "no one spelling"),
        (["2026-02-30"], "date_format="),
        (["25/03/2026", "03/25/2026"], "date_format="),
        (["10.11.12"], "date_format="),
        (["2026-03-25 10:00 CET"], "date_format="),
        (["'x'", "'y'"], "quote="),
    ],
)
def test_numbers_and_times_do_not_become_text_in_silence(write, sqlite, texts, advice):
    path = write("k,v\n" + "".join(f"1,{text}\n" for text in texts))
    sqlite.execute("CREATE TABLE t (k INTEGER); INSERT INTO t VALUES (1)")
    with thalweg.connect({"f": path, "db": sqlite.url}) as db:
        for tables in "f", "f JOIN db.t USING (k)":
            assert db.sql(f"SELECT sum(k) FROM {tables}").fetchall() == [(len(texts),)]
            with pytest.raises(thalweg.Error, match=f"Column v .*{advice}"):
                db.sql(f"SELECT max(v) FROM {tables}").fetchall()
        db.attach("f", path, types={"v": "VARCHAR"})
        assert db.sql("SELECT v FROM f").fetchall() == [(text,) for text in texts]


def test_the_odd_value_may_come_after_a_million_rows(engine, write):
    path = write("price,zip,code\n" + "7,7,7\n" * 1_000_000 + "19.99,00123,A7\n")
    engine.attach("t", path)
    assert engine.table("t").rows == 1_000_001
    found = engine.cursor().execute("SELECT max(price), min(zip), max(code) FROM t").fetchall()
    assert found == [(19.99, "00123", "A7")]


def test_a_column_that_starts_empty(column):
    type, values = column([""] * 500 + ["25/03/2026"])
    assert (type, values[-1]) == ("DATE", MARCH_25)


@pytest.mark.parametrize(
    ("text", "separator", "message", "option", "value"),
    [
        (
            "04/03/2026",
            ",",
            "date_format='%d/%m/%Y' or date_format='%m/%d/%Y'",
            {"date_format": "%d/%m/%Y"},
            MARCH_4,
        ),
        (
            "03/04/2026 10:00",
            ",",
            "date_format=",
            {"date_format": {"v": "%m/%d/%Y"}},
            datetime(2026, 3, 4, 10),
        ),
        ("1,234", ",", "decimal_separator=", {"decimal_separator": "."}, 1234),
        ("1,234", ";", "decimal_separator=", {"decimal_separator": ","}, 1.234),
        ("1.234", ";", "decimal_separator=", {"decimal_separator": ","}, 1234),
        ("1,2", ",", "a number or a list", {"decimal_separator": ","}, 1.2),
        ("1,2", ",", "a number or a list", {"decimal_separator": "."}, "1,2"),
    ],
)
def test_ambiguity_names_the_value_and_the_option(column, text, separator, message, option, value):
    with pytest.raises(duckdb.Error, match=f"Column v holds '{text}'.*{message}"):
        column([text], separator)
    assert column([text], separator, **option)[1] == [value]


def test_other_columns_settle_an_ambiguity(load, write):
    _, rows = load(write("a;b;c;d\n04/03/2026;25/03/2026;1.234;1.000,5\n"))
    assert rows == [(MARCH_4, MARCH_25, 1234, 1000.5)]


@pytest.mark.parametrize(
    ("texts", "options", "type", "values"),
    [
        (["1"], {"types": {"v": "text"}}, "VARCHAR", ["1"]),
        (["007", "1.0"], {"types": {"v": "int"}}, "INTEGER", [7, 1]),
        ([""], {"types": {"v": "DATE"}}, "DATE", [None]),
        (
            ["1.000,5"],
            {"types": {"v": "DECIMAL(9,2)"}, "decimal_separator": ","},
            "DECIMAL(9,2)",
            [Decimal("1000.50")],
        ),
        (["[1, 2]"], {"types": {"v": "INTEGER[]"}}, "INTEGER[]", [[1, 2]]),
        (["20260304"], {"date_format": {"v": "%Y%m%d"}}, "DATE", [MARCH_4]),
        (["$(80.00)", "$1,200.00"], {"types": {"v": "DECIMAL(9,2)"}}, "DECIMAL(9,2)", [-80, 1200]),
        (["USD 1200.00"], {"types": {"v": "DECIMAL(9,2)"}}, "DECIMAL(9,2)", [1200]),
        (["1:00 PM"], {"types": {"v": "TIME"}}, "TIME", [time(13)]),
        (["38:30"], {"types": {"v": "INTERVAL"}}, "INTERVAL", [timedelta(hours=38.5)]),
        (["Jan-26"], {"date_format": "%b-%y"}, "DATE", [date(2026, 1, 1)]),
        (["1", "-"], {"null": "-"}, "BIGINT", [1, None]),
        (["1"], {"all_varchar": True}, "VARCHAR", ["1"]),
    ],
)
def test_declared_types(column, texts, options, type, values):
    assert column(texts, **options) == (type, values)


@pytest.mark.parametrize(("type", "text"), [("BIGINT", "19.99"), ("TINYINT", "300"), ("DATE", "x")])
def test_a_value_must_fit_its_declared_type(column, type, text):
    with pytest.raises(DataError, match=f"t: column v holds '{text}'.*{type}.*types="):
        column([text], types={"v": type})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"types": {"w": "DATE"}}, "no column is named 'w'"),
        ({"types": {"v": "INT); DROP TABLE x; --"}}, "Cannot read t"),
        ({"date_format": "%Q"}, "%Q"),
        ({"delim": ";"}, "no reader option is named delim.*delimiter"),
        ({"skip": "1"}, "skip must be a whole number"),
        ({"encoding": "klingon"}, "encoding must be"),
        ({"sheet": "a"}, "sheet does not apply to csv"),
    ],
)
def test_wrong_options(column, options, message):
    with pytest.raises(SourceError, match=message):
        column(["1"], **options)


def test_nanoseconds_are_kept(write):
    texts = ["2026-01-01 10:00:00.123456789", "2026-01-01 10:00:00.123456111"]
    with thalweg.connect({"t": write("\n".join(["v", *texts]))}) as db:
        assert db.sql("SELECT v::VARCHAR FROM t").fetchall() == [(text,) for text in texts]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize(
    ("text", "exact"),
    [("2026-01-01 10:00:00.123456789+00", "TIMESTAMPTZ_NS"), ("10:00:00.1234567", "TIME_NS")],
)
def test_digits_of_a_second_are_not_dropped_in_silence(write, name, text, exact):
    path = write(f"n,v\n1,{text}\n" if "csv" in name else f'{{"n": 1, "v": "{text}"}}', name)

    def answer(sql, **types):
        with thalweg.connect({"t": thalweg.File(path, types=types)}, time_zone="UTC") as db:
            return db.sql(sql).fetchone()[0]

    with pytest.raises(SourceError, match=f"{text[:8]}.*types=.*{exact}"):
        answer("SELECT v FROM t")
    assert answer("SELECT n FROM t") == 1
    assert answer("SELECT v::VARCHAR FROM t", v=exact) == text
    assert answer("SELECT v FROM t", v=exact.removesuffix("_NS")).microsecond == 123_456


def test_zeros_past_the_microsecond_are_no_loss(load, write):
    assert load(write("v\n2026-01-01T10:00:00.1234560Z\n"))[1][0][0].microsecond == 123_456
