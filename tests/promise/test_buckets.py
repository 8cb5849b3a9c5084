"""Groups by a period or a bucket are made in the source, and tests of one become ranges."""

import pytest

import thalweg

ROWS = 12_000
# Every 47 minutes from October 2023, so that each change of the clocks has rows on both sides.
EVENTS = f"""
    SELECT i AS id, i % 5 AS customer, (i * 7919 % 10000 - 3000) / 7 AS x,
        CASE WHEN i % 50 = 7 THEN NULL
            WHEN i < 4 THEN TIMESTAMP '1971-06-30 23:59:59.999999' + to_years(i * 21)
            ELSE TIMESTAMP '2023-10-01' + to_minutes(i * 47) END AS ts,
        ts::DATE AS day, ts::TIMESTAMPTZ AS tz,
        ['Ann', 'ANN ', '\u00a0ann', 'Änn', 'KİM', '\u212aim', 'kim', NULL][i % 8 + 1]
            || CASE WHEN i >= 16 THEN i::TEXT ELSE '' END AS name
    FROM range({ROWS}) t(i)"""
ENGINES = ["postgres", "mysql", "oracle_mysql", "sqlite"]
ZONES = ["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu", "UTC"]
PERIODS = [
    "date_trunc('month', {0})",
    "date_trunc('week', {0})",
    "{0}::DATE",
    "year({0}), quarter({0})",
    "dayname({0}), hour({0})",
    "strftime({0}, '%b %Y')",
    "strftime({0}, '%d/%m/%y')",
    "time_bucket(INTERVAL 3 DAY, {0})",
    "time_bucket(INTERVAL 2 MONTH, {0})",
    "({0}::TIMESTAMP - INTERVAL 5 HOUR)::DATE",
]
OF_INSTANTS = [
    "(tz AT TIME ZONE 'Europe/London')::DATE",
    "hour(ts AT TIME ZONE 'UTC' AT TIME ZONE 'America/St_Johns')",
    "strftime(tz, '%Y-%m %z')",
]
BUCKETS = ["id // 1000", "id % 10", "floor(x / 100)", "floor(x / 100) * 100", "'q' || id // 999"]


def load(pair, engine):
    pair.oracle.execute("SET TimeZone = 'UTC'")
    pair.load("events", EVENTS, primary_key=["id"], indexes=["name"])


@pytest.fixture(params=[(engine, zone) for engine in ENGINES for zone in ZONES], ids="-".join)
def zoned(request, pair_on):
    engine, zone = request.param
    return pair_on(engine, load).connect(zone)


@pytest.fixture(params=ENGINES)
def pair(request, pair_on):
    return pair_on(request.param, load).connect(ZONES[0])


def assert_moves_about_its_groups(pair, keys, **options):
    """A period is split where the clocks change, and each connection sends its own groups."""
    sql = f"SELECT {keys}, count(*), sum(id), max(tz) FROM src.events GROUP BY ALL"
    assert pair.check(sql, **options).rows_moved < ROWS / 5, sql


def test_groups_by_period(zoned):
    by_column = [period.format(time) for period in PERIODS for time in ("tz", "ts", "day")]
    for keys in [*by_column, *OF_INSTANTS]:
        assert_moves_about_its_groups(zoned, keys, pushdown="most")


def test_the_repeated_hour_is_two_groups(zoned):
    for keys in "date_trunc('hour', tz)", "strftime(tz, '%d/%m/%y %H:%M %z')":
        zoned.check(f"SELECT {keys}, count(*) FROM src.events GROUP BY ALL", pushdown="most")


def test_groups_by_bucket(pair):
    for keys in BUCKETS:
        assert_moves_about_its_groups(pair, keys, pushdown="most")


@pytest.mark.parametrize("keys", ["date_trunc('month', tz)", "strftime(ts, '%Y')", "id // 1000"])
def test_the_costs_choose_to_group_in_postgres(postgres, keys):
    postgres.execute("""
        CREATE TABLE t AS SELECT id, ts, ts::timestamptz AS tz FROM generate_series(1, 200000) id,
            LATERAL (SELECT timestamp '2023-01-01' + id * interval '5 minutes' AS ts) AS made;
        ANALYZE t""")
    with thalweg.connect({"src": postgres.url}, time_zone=ZONES[0]) as db:
        result = db.sql(f"SELECT {keys}, count(*), sum(id) FROM src.t GROUP BY ALL")
        assert 10 * len(result.fetchall()) + 100 > result.stats.rows_moved


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(DISTINCT tz::DATE) FROM src.events",
        "SELECT count(*) FROM src.events WHERE hour(tz) BETWEEN 9 AND 17",
        """SELECT customer, count(*) FILTER (hour(tz) < 12), count(day) FILTER (month(tz) = 13),
           sum(CASE WHEN hour(tz) > 5 THEN id ELSE 0 END), sum(if(month(tz) = 3, 1, 0)),
           sum(id) FILTER (month(tz) = 13) FROM src.events WHERE customer = 1 GROUP BY 1""",
        "SELECT year(tz), month(tz), count(*) FROM src.events GROUP BY ROLLUP (1, 2)",
        """SELECT week, count(id) FROM (SELECT range::DATE AS day, week(range) AS week
           FROM range(DATE '2024-03-01', DATE '2024-12-01', INTERVAL 1 DAY)) AS calendar
           LEFT JOIN src.events ON tz::DATE = calendar.day GROUP BY week""",
    ],
)
def test_other_readers_of_a_period(pair, sql):
    assert pair.check(sql, pushdown="most").rows_moved < ROWS / 5


def test_an_exact_time_is_not_cut_to_its_period(pair):
    pair.check("SELECT tz::DATE, count(DISTINCT tz) FROM src.events GROUP BY 1", pushdown="most")


def test_far_and_infinite_times(postgres):
    postgres.execute("""CREATE TABLE t AS SELECT tz::timestamptz FROM unnest(ARRAY['infinity',
        '-infinity', '0044-03-15 12:00+00 BC', '9000-01-02 04:59:59.999999+00',
        '9000-01-02 05:00+00', '2024-01-02 05:00+00', NULL]) AS tz""")
    with thalweg.connect({"src": postgres.url}, time_zone=ZONES[0]) as db:
        sql = "SELECT tz::DATE::TEXT, count(*) FROM src.t GROUP BY tz::DATE ORDER BY 1"
        assert db.sql(sql, pushdown="most").fetchall() == db.sql(sql, pushdown="none").fetchall()
        assert len(db.sql(sql, pushdown="most").fetchall()) == 7


NARROW_TESTS = [
    "strftime({0}, '%Y%m%d') = '20240310'",
    "strftime({0}, '%d/%m/%Y') IN ('03/11/2024', '07/04/2024')",
    "strftime({0}, '%Y-%m') BETWEEN '2024-03' AND '2024-03'",
    "strftime({0}, '%Y-%m-%d %H') > '2024-10-20 07'",
    "strftime({0}, '%Y-%m') < '2023-11'",
    "year({0}) = 2024 AND month({0}) = 3",
    "time_bucket(INTERVAL 1 WEEK, {0}) = '2024-03-04 00:00:00+00'",
    "({0}::TIMESTAMP + INTERVAL 3 HOUR)::DATE = '2024-03-10'",
]


def test_a_test_of_a_period_is_a_range(zoned):
    conditions = [test.format(time) for test in NARROW_TESTS for time in ("tz", "ts", "day")]
    conditions += [
        "(tz AT TIME ZONE 'Europe/London')::DATE = '2024-03-31'",
        "tz AT TIME ZONE 'Europe/London' BETWEEN '2023-10-29 01:10' AND '2023-10-29 01:50'",
        "(ts AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Tokyo')::DATE <= '2023-10-09'",
        "strftime(ts, '%m-%d') = '02-29'",
    ]
    for condition in conditions:
        sql = f"SELECT id FROM src.events WHERE {condition}"
        assert zoned.check(sql).rows_moved < ROWS / 8, sql


@pytest.mark.parametrize(
    "condition",
    [
        *(f"lower(name) = '{text}'" for text in ("ann", "kim", "änn", "Ann", "")),
        "upper(name) IN ('KIM', 'KİM', 'ÄNN')",
        "lower(trim(name)) = 'ann'",
        "ltrim(name) = 'ann' OR rtrim(name) = 'ANN'",
        "name ILIKE 'k_M'",
        "name ILIKE '%äNN%99'",
        "lower(name) LIKE 'kim11%'",
        "id < 99 AND lower(name) <> 'kim'",
        "starts_with(upper(name), 'ÄNN11')",
    ],
)
def test_letter_case_and_spaces(pair, condition):
    sql = f"SELECT id FROM src.events WHERE {condition}"
    assert pair.check(sql).rows_moved == len(pair.oracle.sql(sql).fetchall())
