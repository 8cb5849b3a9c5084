"""Days, months and years are those of the session's time zone, and the present is one moment."""

import re
from datetime import UTC, datetime
from itertools import product

import pytest

import thalweg

# A zone, and days on which its clocks change.
CHANGES = {
    "America/New_York": ["2018-03-11", "2018-11-04"],
    "America/Sao_Paulo": ["2018-11-04", "2018-02-18"],  # at midnight, which is skipped
    "America/Havana": ["2020-11-01", "2020-03-08"],  # midnight comes twice, on a month's first day
    "America/St_Johns": ["2006-10-29"],  # at 00:01, back into the day before
    "Australia/Lord_Howe": ["2018-04-01"],  # by half an hour
    "Pacific/Apia": ["2011-12-30", "2012-01-01"],  # by a whole day
}
DAYS = sorted({day for days in CHANGES.values() for day in days})
MOMENTS = f"""
    SELECT row_number() OVER () AS id, ts, timezone('UTC', ts) AS tz
    FROM (
        SELECT DISTINCT day::TIMESTAMP + to_minutes(30 * step) AS ts
        FROM unnest({DAYS}) d(day), range(-96, 120) s(step))
    UNION ALL SELECT 0, NULL, NULL"""
PERIODS = [
    "tz::DATE {op} '{day}'",
    "tz::DATE {op} DATE '{day}' - 1",
    "date_trunc('day', tz) {op} '{day}'",
    "date_trunc('month', tz) {op} DATE '{day}'",
    "date_trunc('week', tz) {op} date_trunc('week', TIMESTAMPTZ '{day}')",
    "date_trunc('month', tz)::DATE {op} date_trunc('month', DATE '{day}')::DATE",
    "date_trunc('hour', tz) {op} '{day} 01:00:00'",
    "date_trunc('hour', tz) {op} '{day} 12:00:00'",
    "date_trunc('hour', ts) {op} '{day} 12:10:00'",
    "(strftime(tz, '%Y-%m-%d') {op} '{day}' OR tz::DATE IN (DATE '{day}' - 1, DATE '{day}' + 1))",
    "year(tz) {op} year(DATE '{day}')",
    "ts::DATE {op} TIMESTAMPTZ '{day}'",
    "ts {op} TIMESTAMPTZ '{day} 06:30:00+00'",
    "ts {op} TIMESTAMPTZ '{day} 12:00:00+00' + INTERVAL 1 DAY",
]


def load(pair, engine):
    pair.load("m", MOMENTS, indexes=["tz"])


@pytest.fixture(params=["postgres", "mysql", "sqlite"])
def moments(request, pair_on):
    return pair_on(request.param, load)


@pytest.mark.parametrize(
    ("moments", "zone"),
    [*product(["postgres"], CHANGES), *product(["mysql", "sqlite"], ["America/Sao_Paulo"])],
    indirect=["moments"],
)
def test_periods_across_changes_of_the_clock(moments, zone):
    moments.connect(zone)
    for day in CHANGES[zone]:
        for period in PERIODS:
            selections = (
                f"SELECT '{op}' AS op, count(*), sum(id) FROM src.m WHERE "
                + period.format(op=op, day=day)
                for op in ("=", "<", "<=", ">", ">=")
            )
            moments.check(" UNION ALL ".join(selections), pushdown="most")


@pytest.mark.parametrize(("day", "hours", "moved"), [("05", 24, 24), ("04", 25, 75)])
def test_little_more_than_the_day_moves(moments, day, hours, moved):
    moments.connect("UTC").db.sql("SET TimeZone = 'America/New_York'")
    result = moments.db.sql(f"SELECT id FROM src.m WHERE tz::DATE = '2018-11-{day}'")
    assert len(result.fetchall()) == 2 * hours
    assert result.stats.rows_moved <= 2 * moved


def test_the_present_is_sent_as_a_constant(moments):
    sql = "SELECT id FROM src.m WHERE tz < now() AND ts::DATE < current_date"
    (statement,) = moments.connect("Pacific/Apia").sent(sql, pushdown="most")
    assert not re.search(r"now|current_", statement, re.I)
    assert str(datetime.now(UTC).year) in statement


def test_the_present_is_one_moment_in_each_execution(moments, pushdown):
    db = moments.connect().db
    db.sql("CREATE VIEW stamped AS SELECT id, now() AS seen FROM src.m")
    sql = """
        SELECT DISTINCT seen FROM stamped WHERE seen = current_timestamp
        UNION SELECT now() UNION SELECT (SELECT max(transaction_timestamp()) FROM src.m)"""
    before = datetime.now(UTC)
    result = db.sql(sql, pushdown=pushdown)
    [(first,)] = result.fetchall()
    [(second,)] = db.sql(sql, pushdown=pushdown).fetchall()
    assert before.replace(microsecond=0) <= first < second <= datetime.now(UTC)


def test_a_date_cut_to_its_hour_is_its_midnight(pair_on):
    days = pair_on("sqlite", lambda pair, _: pair.load("d", "SELECT DATE '2018-02-17' AS day"))
    days.connect("UTC").check(
        "FROM src.d WHERE date_trunc('hour', day) = TIMESTAMPTZ '2018-02-17 00:00:00'"
    )


def test_a_zone_that_only_duckdb_knows_is_refused_and_changes_nothing(moments):
    db = moments.connect("UTC").db
    with pytest.raises(thalweg.QueryError, match="time zone PST by its place"):
        db.sql("SET TimeZone = 'PST'")
    assert db.sql("SELECT DISTINCT current_setting('TimeZone') FROM src.m").fetchall() == [("UTC",)]
