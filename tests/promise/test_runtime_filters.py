"""Ranges, lists and ORs move only the rows that matter, and lose none of them."""

import re
from datetime import UTC, datetime

import pytest

from tests.promise.test_indexes import ENGINES, EXPLAINERS

ROWS = 30_000
READINGS = f"""
    SELECT i AS id, i % 5000 AS a, (i * 7) % 9973 AS b, nullif(i * 3 % 30011, 6) AS u,
        CASE WHEN i % 997 > 0 THEN TIMESTAMP '2024-01-01' + to_minutes(i * 20) END AS ts,
        ts::DATE AS day, ts::TIMESTAMPTZ AS tz, ts AS seen, (i / 7)::DOUBLE AS x,
        (i / 4)::DECIMAL(12, 2) AS price, 'Name' || i AS name, repeat('x', 60) AS filler
    FROM range({ROWS}) t(i)"""
# Some overlap or repeat, some are empty or null, and some lie across a change of the clocks.
WINDOWS = """
    SELECT k, k * 900 AS n, n + 20 AS m, n::DOUBLE AS f, [n, n + 1, NULL] AS ids, 'Name' || n AS s,
        lo, lo + to_hours(hours) AS hi, lo::DATE AS d, lo::TIMESTAMPTZ AS z, lo::TIMESTAMP_NS AS ns
    FROM (VALUES
        (1, TIMESTAMP '2024-01-05', 5), (1, '2024-01-05', 5), (2, '2024-01-05 03:00:00', 9),
        (3, '2024-03-10 01:40:00', 2), (5, '2024-03-10 06:40:00', 1), (8, '2024-03-31', 4),
        (13, '2024-11-03 01:20:00', 1), (14, '2024-11-03 05:40:00', 1), (21, '2024-06-01', -3),
        (22, '2024-07-01', NULL), (NULL, NULL, 1), (40, '1999-01-01', 1)
    ) v(k, lo, hours)"""
FEW = 1_200

JOINS = [
    "ts >= lo AND ts < hi",
    "seen BETWEEN lo AND hi",
    "tz BETWEEN lo AND hi",
    "ts BETWEEN z AND z + INTERVAL 2 HOUR",
    "tz BETWEEN d AND d + INTERVAL 1 DAY",
    "ts BETWEEN ns - INTERVAL 1 HOUR AND ns",
    "lo BETWEEN ts - INTERVAL 1 HOUR AND ts + INTERVAL 1 HOUR",
    "z BETWEEN tz - INTERVAL 1 DAY AND tz - INTERVAL 20 HOUR",
    "ts BETWEEN lo AND lo + INTERVAL (k) MINUTE",
    "ts BETWEEN lo::VARCHAR::TIMESTAMP AND hi::VARCHAR::TIMESTAMP",
    "ts - lo BETWEEN INTERVAL 0 HOUR AND INTERVAL 2 HOUR",
    "z - tz BETWEEN INTERVAL 0 HOUR AND INTERVAL 2 HOUR",
    "abs(epoch(tz) - epoch(z)) <= 3600",
    "abs(date_diff('minute', ts, lo)) < 60",
    "ts > lo + INTERVAL 26 YEAR + INTERVAL 45 DAY",
    "ts >= lo AND (ts < hi OR hi IS NULL) AND k <> 22",
    "ts = z",
    "ts::DATE = d",
    "tz::DATE = d",
    "date_trunc('hour', tz) = z",
    "time_bucket(INTERVAL 2 HOUR, ts) = lo",
    "strftime(tz, '%Y-%m-%d') = d::VARCHAR",
    "day >= d AND day < d + 1",
    "day - d BETWEEN 0 AND 0",
    "id % 2 = k % 2 AND ts BETWEEN lo AND hi",
    "abs(b - n) < 5",
    "u BETWEEN f - 0.5 AND f + 9.5",
    "abs(f - x) <= 1",
    "price BETWEEN n AND n + 2",
    "name BETWEEN s AND s || '5'",
    "name LIKE s || '%'",
    "a = n OR b = m",
    "n IN (a, b)",
    "(a = n AND id < 9000) OR ts BETWEEN lo AND hi OR u IS NULL",
    "list_contains(ids, id)",
    "id = ANY (ids)",
]
KINDS = [
    "SELECT k, id FROM w LEFT JOIN src.p ON {}",
    "SELECT k FROM w ANTI JOIN src.p ON {}",
    "SELECT id FROM src.p WHERE EXISTS (FROM w WHERE {})",
    "SELECT k, (SELECT max(id) FROM src.p WHERE {}) FROM w",
]
QUERIES = [
    "SELECT id FROM src.p WHERE a = 1 OR b IN (SELECT n FROM w)",
    "FROM src.p WHERE a IN (SELECT k FROM w) OR u IN (SELECT n FROM w WHERE k < 0)",
    "SELECT id FROM src.p WHERE EXISTS (FROM w WHERE k = a) OR EXISTS (FROM w WHERE n = b)",
    "SELECT id FROM src.p WHERE u IS NULL OR EXISTS (FROM w WHERE ts BETWEEN lo AND hi)",
    "FROM src.p WHERE (a, b) IN (SELECT k, k * 7 FROM w) OR id = 5",
    "SELECT id FROM src.p WHERE a IN [1, 2, NULL]",
    "SELECT id FROM src.p WHERE list_contains(string_split('Name1,Name2', ','), name)",
    "SELECT id FROM src.p WHERE list_contains((SELECT list(n) FROM w), a)",
    "SELECT id FROM src.p WHERE ts > (SELECT max(z) + INTERVAL 100 DAY FROM w)",
    "SELECT id FROM src.p WHERE day >= (SELECT max(z) + INTERVAL 100 DAY FROM w)",
    "SELECT id FROM src.p WHERE id < (SELECT min(f) - 0.5 FROM w)",
    "SELECT d, n FROM (SELECT d FROM w) JOIN (SELECT tz::DATE AS d, count(*) AS n FROM src.p"
    " GROUP BY 1) USING (d)",
    "SELECT id FROM src.p JOIN generate_series(DATE '2024-03-09', DATE '2024-03-11',"
    " INTERVAL 1 DAY) g(d) ON seen::DATE = d",
]
QUERIES += [
    f"FROM src.p {join} owners ON owner = a WHERE {condition}"
    for join in ("JOIN", "LEFT JOIN")
    for condition in ("fleet = 17 OR u < 30", "(fleet = 17 AND owner > 9) OR fleet = 3 OR id = 5")
]
EMPTY = [
    "SELECT id FROM src.p WHERE list_contains([], a)",
    "SELECT id FROM src.p WHERE a = ANY ([]::INTEGER[])",
    "SELECT id FROM src.p JOIN nobody ON ts BETWEEN lo AND hi",
    "SELECT id FROM src.p JOIN nobody ON a <> k",
    "SELECT id FROM src.p WHERE EXISTS (FROM nobody)",
]


def load(pair, engine):
    pair.oracle.execute("SET TimeZone = 'UTC'")
    pair.load("p", READINGS, primary_key=["id"], indexes=["a", "b", "ts", "day", "tz", "x"])
    pair.database.execute("ANALYZE TABLE p" if engine == "mysql" else "ANALYZE")
    pair.connect("America/New_York")
    pair.local("w", WINDOWS)
    pair.local("owners", "SELECT i AS owner, nullif(i % 200, 5) AS fleet FROM range(4990) r(i)")
    pair.local("nobody", "FROM w WHERE false")


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def pair(pair_on, engine):
    return pair_on(engine, load)


@pytest.mark.parametrize("condition", JOINS)
def test_a_join_fetches_about_the_rows_that_match(pair, condition):
    assert pair.check(f"SELECT k, id, filler FROM src.p JOIN w ON {condition}").rows_moved < FEW


@pytest.mark.parametrize("condition", ["ts >= lo AND ts < hi", "a = n OR b = m"])
@pytest.mark.parametrize("query", KINDS)
def test_so_does_every_kind_of_join(pair, query, condition):
    assert pair.check(query.format(condition)).rows_moved < FEW


@pytest.mark.parametrize("query", QUERIES)
def test_so_do_subqueries_lists_and_watermarks(pair, query):
    assert pair.check(query).rows_moved < FEW


@pytest.mark.parametrize("query", EMPTY)
def test_an_empty_input_fetches_nothing(pair, query):
    assert pair.check(query).rows_moved == 0


@pytest.mark.parametrize("test", ["list_contains(?, a)", "a = ANY (?)", "a IN ?"])
@pytest.mark.parametrize(("items", "rows"), [([], 0), ([None], 0), ([1, None, 2], 12)])
def test_a_list_as_a_parameter(pair, test, items, rows):
    result = pair.db.sql(f"SELECT id FROM src.p WHERE {test}", [items])
    assert len(result.to_arrow()) == result.stats.rows_moved == rows


def test_an_instant_as_a_parameter(pair):
    result = pair.db.sql("SELECT id FROM src.p WHERE ts > ?", [datetime(2025, 2, 20, tzinfo=UTC)])
    assert 0 < len(result.to_arrow()) == result.stats.rows_moved < FEW


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM src.p LEFT JOIN w ON ts BETWEEN lo AND hi",
        "SELECT id FROM src.p ANTI JOIN w ON a = n OR b = n",
        "SELECT id FROM src.p JOIN w ON (ts < hi OR hi IS NULL) AND k = 22",
        "SELECT id FROM src.p JOIN w ON a = n OR k = 2",
        "FROM src.p LEFT JOIN owners ON owner = a WHERE fleet IS NULL OR u < 30",
        "FROM src.p LEFT JOIN owners ON owner = a AND (fleet = 17 OR u < 30)",
        "SELECT id FROM src.p WHERE a = 1 OR b NOT IN (SELECT n FROM w WHERE k > 0)",
        "SELECT list_contains([]::INT[], u), u = ANY ([]::INT[]), u = ANY ([3, NULL]::INT[]),"
        " list_contains(NULL::INT[], u), u IN [3, NULL] FROM src.p WHERE id < 4",
    ],
)
def test_rows_that_need_no_match_are_kept(pair, query):
    pair.check(query)


@pytest.mark.parametrize(
    ("column", "bounds"),
    [
        ("ts", "(TIMESTAMP '-infinity', TIMESTAMP '2024-01-02'), ('2025-02-19', 'infinity')"),
        ("day", "(DATE '0044-03-15 (BC)', DATE '2024-01-02'), ('2025-02-19', '99999-01-01')"),
        ("x", "('-inf'::DOUBLE, 3::DOUBLE), (4280, 'nan')"),
        ("id", f"({-(2**100)}, 5), (29990, {2**100})"),
        ("id", "(-1e300, 5.5), (29990.5, 'inf'::DOUBLE)"),
    ],
)
def test_bounds_that_no_source_can_hold(pair, column, bounds):
    query = (
        f"SELECT id, filler FROM src.p JOIN (VALUES {bounds}) v(l, h) ON {column} BETWEEN l AND h"
    )
    assert 0 < pair.check(query).rows_moved < FEW


def test_a_table_that_seemed_empty_and_is_not(pair):
    pair.local("late", "SELECT 1 AS k WHERE false")
    query = "SELECT u FROM src.p, late"
    assert pair.check(query).rows_moved == 0
    for side in pair.db, pair.oracle:
        side.execute("INSERT INTO late VALUES (1)")
    assert pair.check(query).rows_moved >= ROWS


@pytest.mark.parametrize("count", [1, 3, 40])
@pytest.mark.parametrize("condition", ["ts BETWEEN t AND t + INTERVAL 1 HOUR", "abs(b - i) < 2"])
def test_ranges_reach_the_index(pair, engine, condition, count):
    rows = (
        f"SELECT i * 9 AS i, TIMESTAMP '2024-01-01' + to_days(i * 9) AS t FROM range({count}) r(i)"
    )
    pair.local(name := f"spaced_{count}_{len(condition)}", rows)
    statements = pair.sent(f"SELECT id, filler FROM {name} JOIN src.p ON {condition}")
    assert statements
    for statement in statements:
        plan, indexed = EXPLAINERS[engine](pair.database, statement)
        assert indexed, f"{statement}\n{plan}"


@pytest.mark.parametrize("column", ["ts", "seen", "tz"])
def test_too_many_ranges_are_joined(pair, column):
    """One row proves to hold 800 ranges, in two clusters."""
    start = "TIMESTAMP '2024-02-01' + to_minutes(i // 2 * 40) + to_days(i % 2 * 200)"
    pair.local(name := f"clustered_{column}", f"SELECT list({start}) AS l FROM range(800) r(i)")
    stats = pair.check(
        f"SELECT * FROM (SELECT unnest(l) AS t FROM {name}) JOIN src.p"
        f" ON {column} BETWEEN t AND t + INTERVAL 1 MINUTE",
        pin={"join": "duckdb"},
    )
    assert [t.rows for t in stats.records if t.movement.value == "keys"] == [200]
    assert stats.rows_moved < 2_000


def test_the_rows_in_ranges_send_their_keys_on(pair):
    query = """
        SELECT p.id, q.filler FROM w JOIN src.p ON ts BETWEEN lo AND hi
        JOIN src.p AS q ON q.id = hash(p.id) % 30000"""
    assert pair.check(query).rows_moved < FEW


@pytest.mark.parametrize(
    "test", ["regexp_matches(c.name, '7{3}$')", "levenshtein(c.name, 'Name777') < 1"]
)
def test_a_filter_that_only_duckdb_runs_goes_first(pair, test):
    query = f"SELECT p.id, p.filler FROM src.p JOIN src.p AS c ON c.id = p.a WHERE {test}"
    assert pair.check(f"{query} AND c.id < 5000").rows_moved < 5_000 + FEW


@pytest.mark.parametrize("column", ["ts", "tz", "day"])
@pytest.mark.parametrize("mark", ["z", "lo", "d"])
def test_a_watermark_reaches_the_index(pair, engine, column, mark):
    latest = f"SELECT max({mark}) + INTERVAL 105 DAY FROM w"
    [statement] = pair.sent(f"SELECT id, filler FROM src.p WHERE {column} > ({latest})")
    plan, indexed = EXPLAINERS[engine](pair.database, statement)
    # MariaDB turns to the index once it has read a shipped row.
    assert indexed or "Range checked for each record" in str(plan), f"{statement}\n{plan}"


def test_without_an_index_the_table_is_read_once(pair):
    [statement] = pair.sent("SELECT id, filler FROM w JOIN src.p ON seen BETWEEN lo AND hi")
    assert not re.search(r"\bJOIN\b|\bEXISTS\b", statement)


@pytest.mark.parametrize("kind", ["INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("SELECT n FROM w", "SELECT id FROM src.p"),
        ("SELECT n FROM w", "SELECT u FROM src.p"),  # both have a null
        ("SELECT k, 'Name' || k FROM w", "SELECT a, name FROM src.p"),
        ("SELECT k FROM nobody", "SELECT a FROM src.p"),
    ],
)
def test_a_set_operation_moves_only_rows_that_may_match(pair, kind, left, right):
    assert pair.check(f"{left} {kind} {right}").rows_moved < FEW


def test_ranks_over_an_empty_table(pair):
    pair.check("FROM w, nobody n QUALIFY row_number() OVER (PARTITION BY n.k, n.m) = 1")


def test_a_fetch_that_can_have_no_rows_sends_no_statement(pair):
    stats = pair.check("SELECT id, name FROM src.p WHERE a = ANY ([]::INTEGER[])")
    assert [transfer.statements for transfer in stats.transfers] == [[]]


def test_keys_that_list_every_mix_of_values_are_not_sent(pair):
    grid = "SELECT k, y::DATE AS y FROM range(3) a(k), range(DATE '2022-12-01', DATE '2025-04-01',"
    pair.local("grid", f"{grid} INTERVAL 1 DAY) b(y)")
    stats = pair.check("SELECT filler FROM src.p JOIN grid ON k = id % 3 AND y = day")
    assert stats.rows_moved <= ROWS


@pytest.mark.parametrize(
    "query",
    [
        "SELECT k FROM w LEFT JOIN src.p ON a = n WHERE a IS NULL",
        "SELECT k FROM w LEFT JOIN src.p ON a = n AND b > 5000 WHERE id IS NULL",
        "SELECT k FROM w LEFT JOIN src.p ON id = k WHERE u IS NULL",  # as it is in a match
        "SELECT k FROM w LEFT JOIN src.p ON u IS NOT DISTINCT FROM n WHERE u IS NULL",
        "SELECT k FROM w LEFT JOIN src.p ON a = n WHERE a IS NULL AND coalesce(b, k) > 9",
        "SELECT k, fleet FROM w LEFT JOIN src.p ON a = n LEFT JOIN owners ON owner = coalesce(b, 7)"
        " WHERE a IS NULL",
        "SELECT count(*) FROM src.p LEFT JOIN w ON a = k LEFT JOIN nobody o ON o.k = b"
        " WHERE w.k IS NULL AND o.k IS NULL",
    ],
)
def test_a_left_join_that_looks_for_unmatched_rows(pair, query):
    pair.check(query)
