"""Keys that are too many to send go as their bounds, where they lie in a stretch of a column."""

import pytest

from tests.promise.test_indexes import ENGINES

ROWS = 60_000
RECENT = ROWS // 5
# The first three ids are strays, with a recent day.
VISITS = f"""
    SELECT i AS id, DATE '2020-01-01' + if(i < 3, 900, i // 60)::INT AS day, i % 7 AS kind
    FROM range({ROWS}) t(i)"""
BILLS = f"""
    SELECT i AS id, nullif(i - (i % 11 = 0)::INT, 50000)::INT AS visit, i % 90 AS amount,
        repeat('x', 40) AS filler
    FROM range({ROWS}) t(i)"""
SINCE = "DATE '2020-01-01' + 800"


def load(pair, engine):
    pair.load("bills", BILLS, primary_key=["id"], indexes=["visit"])
    pair.load("notes", BILLS)
    pair.load("visits", VISITS, primary_key=["id"])
    pair.database.execute("ANALYZE TABLE bills, notes, visits" if engine == "mysql" else "ANALYZE")
    pair.connect()
    pair.local("v", VISITS)
    pair.local("recent", f"FROM v WHERE day >= {SINCE}")


@pytest.fixture(params=ENGINES)
def pair(pair_on, request):
    return pair_on(request.param, load)


@pytest.mark.parametrize("table", ["src.bills", "src.notes"])
@pytest.mark.parametrize(
    "query",
    [
        f"SELECT v.id, filler FROM v JOIN {{}} ON visit = v.id WHERE day >= {SINCE} AND kind < 4",
        f"SELECT v.id, filler FROM v LEFT JOIN {{}} ON visit = v.id WHERE day >= {SINCE}",
        "SELECT v.id, filler FROM v JOIN {} ON visit = v.id"
        " WHERE day BETWEEN '2020-06-01' AND '2020-11-01'",
        f"SELECT id FROM v WHERE day >= {SINCE} AND NOT EXISTS (FROM {{}} WHERE visit = v.id)",
        "SELECT r.id, filler FROM recent r ASOF JOIN {} b ON visit = r.id AND r.id >= b.id",
        "SELECT recent.id, filler FROM recent JOIN {} ON visit = recent.id",
        "SELECT id, total FROM recent JOIN (SELECT visit, sum(amount) AS total FROM {} GROUP BY 1)"
        " ON visit = id",
    ],
)
def test_a_stretch_of_ids_is_sent_as_its_bounds(pair, query, table):
    assert pair.check(query.format(table)).rows_moved < RECENT * 1.2


def test_bounds_from_a_table_of_the_same_source(pair):
    query = f"""SELECT median(amount), count(DISTINCT kind) FROM src.visits s
        LEFT JOIN src.bills ON visit = s.id WHERE day >= {SINCE}"""
    assert pair.check(query).rows_moved < RECENT * 2.1


def test_keys_that_prove_too_many_fall_back_on_their_bounds(pair):
    keys = f"SELECT unnest(range({ROWS // 2}, {ROWS}, 1 + i)) AS k FROM range(1) r(i)"
    stats = pair.check(f"SELECT filler FROM src.notes WHERE visit IN ({keys} UNION ALL SELECT 7)")
    assert stats.rows_moved < ROWS * 0.55


@pytest.mark.parametrize("stray", ["-1", "NULL", str(2**40), str(-(2**63))])
def test_keys_that_the_column_cannot_hold(pair, stray):
    keys = f"(SELECT id FROM recent UNION ALL SELECT ({stray})::BIGINT)"
    assert pair.check(f"SELECT filler FROM {keys} k JOIN src.bills ON visit = k.id").rows_moved < (
        RECENT * 2.1
    )


def test_bounds_of_no_keys_fetch_nothing(pair):
    query = "SELECT filler FROM recent r JOIN src.bills ON visit = r.id WHERE kind + r.id > 9e4"
    assert pair.check(query).rows_moved == 0


def test_keys_that_cover_the_column_are_not_sent(pair):
    keys = f"SELECT unnest(range(i, {ROWS})) FROM range(1) r(i)"
    assert pair.check(f"SELECT amount FROM src.notes WHERE visit IN ({keys})").rows_moved <= ROWS


def test_bounds_for_a_membership_that_is_no_join(pair_on):
    """PostgreSQL sends so few values for less than it costs to find the bounds."""
    query = "SELECT id, id IN (SELECT visit FROM src.notes WHERE amount > 0) FROM recent"
    assert pair_on("sqlite", load).check(query).rows_moved < RECENT * 1.2
