"""Work in PostgreSQL is shared among connections, spelled cheaply and estimated well."""

import pytest

ROWS = 300_000
# Half of the rows belong to 1,000 customers, and the others have one each.
ORDERS = f"""
    SELECT i AS id, CASE WHEN i % 2 = 0 THEN hash(i) % 1000 ELSE 1000 + i END::BIGINT AS customer,
        'o''c' || customer AS code, (hash(i) % 20000)::INT AS shop, (i % 7)::INT AS kind,
        CASE WHEN i % 50 <> 7 THEN TIMESTAMP '2023-01-01' + to_minutes(i * 5) END AS ts,
        ts::TIMESTAMPTZ AS tz, DATE '2020-01-01' + (hash(i + 1) % 2000)::INT AS day,
        (i % 1000 / 4)::DECIMAL(10, 2) AS total
    FROM range({ROWS}) t(i)"""
EDGES = """
    SELECT n::BIGINT AS n, ts::TIMESTAMP AS ts FROM (VALUES
        (-9223372036854775808, '0001-01-01 (BC)'), (9223372036854775807, '9999-12-31 23:59:59'),
        (-1999, '2024-02-29 23:59:59.999999'), (1999, '1969-12-31 23:59:59.5'), (NULL, NULL)
    ) t(n, ts)"""


def load(pair, engine):
    pair.oracle.execute("SET TimeZone = 'UTC'")
    indexes = ["customer", "code", "shop", "ts", "tz", "day"]
    pair.load("orders", ORDERS, primary_key=["id"], indexes=indexes)
    pair.load("edges", EDGES)
    pair.database.execute("ANALYZE")


@pytest.fixture
def pair(pair_on):
    return pair_on("postgres", load).connect("America/New_York")


@pytest.mark.parametrize("key", ["customer", "code", "shop"])
def test_a_keys_groups_are_estimated_within_a_factor_of_two(pair, key):
    sql = f"SELECT {key}, count(*) FROM src.orders GROUP BY ALL"
    groups = len(pair.oracle.sql(sql).fetchall())
    assert groups / 2 < pair.db.explain(sql).root.rows < groups * 2


@pytest.mark.parametrize(
    ("condition", "by_pages"),
    [
        ("ts >= '2025-01-01'", False),
        ("tz >= '2024-01-01' AND tz < '2025-01-01'", False),
        ("id BETWEEN 1000 AND 150000", False),
        ("id > 200000 AND ts IS NOT NULL AND day > '2020-03-01'", False),
        ("day < '2020-10-01'", False),
        ("day < '2023-01-01'", True),
        ("ts > '2023-02-01'", True),
        ("ts IS NOT NULL", True),
    ],
)
def test_a_range_of_an_index_is_shared_out(pair, condition, by_pages):
    sql = f"SELECT kind, sum(total), min(total) FROM src.orders WHERE {condition} GROUP BY 1"
    sent = pair.sent(sql)
    assert len(sent) > 1
    assert all(("ctid" in statement) is by_pages for statement in sent)


@pytest.mark.parametrize("condition", ["customer = 8 AND ts > '2023-02-01'", "ts > '2030-01-01'"])
def test_a_lookup_stays_one_statement(pair, condition):
    assert (
        len(pair.sent(f"SELECT kind, count(*) FROM src.orders WHERE {condition} GROUP BY 1")) == 1
    )


@pytest.mark.parametrize(
    ("key", "is_numeric"),
    [
        ("n // 1000", False),
        ("n // -1000", False),
        ("n // 10 // 7", False),
        ("n % 5000 // 10", False),
        ("n // 100000000000000000000", True),
    ],
)
def test_a_bigint_is_divided_as_an_integer(pair, key, is_numeric):
    [sent] = pair.sent(f"SELECT {key}, count(*) FROM src.edges GROUP BY 1", pushdown="most")
    assert ("div(" in sent) is is_numeric


@pytest.mark.parametrize(
    "key", ["date_trunc('month', tz)", "strftime(tz AT TIME ZONE 'UTC', '%m')"]
)
def test_months_are_found_by_a_binary_search(pair, key):
    sent = pair.sent(f"SELECT {key}, count(*), sum(id) FROM src.orders GROUP BY 1")
    assert all("width_bucket" in statement for statement in sent)


@pytest.mark.parametrize("part", ["year", "quarter", "month", "week", "day", "isodow", "dayofyear"])
def test_a_part_of_a_timestamp_needs_no_numeric(pair, part):
    [sent] = pair.sent(f"SELECT n FROM src.edges WHERE {part}(ts) % 2 = 0", pushdown="most")
    assert "date_part" in sent


def test_a_join_with_a_few_shipped_rows_is_shared_out(pair):
    pair.local("kinds", "FROM (VALUES (1, 10), (1, 20), (2, 10), (NULL, 30)) t(kind, least)")
    sent = pair.sent(
        "SELECT id FROM src.orders o JOIN kinds k ON o.kind + 1 = k.kind AND total = least"
        " WHERE o.id % 3 + k.kind = 2",
        pushdown="most",
    )
    assert len(sent) > 1


def test_one_range_of_keys_is_shared_out(pair):
    pair.local("starts", "SELECT unnest([TIMESTAMP '2025-01-01', '2025-02-01']) AS start")
    sent = pair.sent("SELECT start, id FROM starts JOIN src.orders ON ts > start AND kind = 1")
    assert len(sent) > 1
