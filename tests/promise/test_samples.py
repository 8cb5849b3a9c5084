"""A sample of a source's table moves about the sample, and means what DuckDB documents."""

from collections import Counter

import pytest

ROWS = 100_000


def prepare(pair, engine):
    numbers = f"FROM range({ROWS}) AS r(i)"
    pair.load(
        "big",
        f"SELECT i - 100 AS id, i % 10 AS digit, nullif('s' || i % 7, 's0') AS s {numbers}",
        primary_key=["id"],
    )
    pair.load("pairs", f"SELECT i // 4 AS a, i % 4 AS b {numbers}", primary_key=["a", "b"])
    pair.load("keyless", f"SELECT i % 50 AS a {numbers}")
    pair.load("emptied", f"SELECT i AS id {numbers}", primary_key=["id"])
    pair.connect().db.sql("SELECT count(*) FROM src.emptied").fetchall()
    pair.database.execute("DELETE FROM emptied WHERE id >= 30")


@pytest.fixture(params=["postgres", "mysql", "sqlite"])
def pair(request, pair_on):
    return pair_on(request.param, prepare)


def drawn(pair, sql, **hints):
    result = pair.db.sql(sql, **hints)
    return result.fetchall(), result.stats.rows_moved


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("FROM src.big USING SAMPLE 100", 100),
        ("FROM src.big TABLESAMPLE reservoir(7 ROWS)", 7),
        ("FROM src.big USING SAMPLE 0 ROWS", 0),
        ("FROM src.big USING SAMPLE 100 (reservoir, 3)", 100),
        ("FROM src.big USING SAMPLE reservoir(0.5%)", 500),
        ("FROM src.big USING SAMPLE reservoir(0.5%) REPEATABLE (1)", 500),
        ("SELECT 1 FROM src.keyless USING SAMPLE 100", 100),
        ("FROM (FROM src.big WHERE digit = 3) USING SAMPLE 100", 100),
        ("FROM (FROM src.big WHERE id < -90) USING SAMPLE 100", 10),
        ("FROM (FROM src.big WHERE id < -100) USING SAMPLE reservoir(10%)", 0),
        ("FROM src.big AS x TABLESAMPLE 100 JOIN src.big AS y USING (id)", 100),
        ("FROM src.big ORDER BY random() LIMIT 100", 100),
        ("SELECT id + 1 FROM src.big WHERE digit = 3 ORDER BY random() DESC LIMIT 100", 100),
        ("FROM (SELECT id FROM src.big ORDER BY random() LIMIT 100) JOIN src.big USING (id)", 100),
        ("FROM src.emptied USING SAMPLE 20", 20),
        ("FROM src.emptied USING SAMPLE 50", 30),
    ],
)
def test_a_reservoir_has_exactly_its_size(pair, sql, rows):
    for pushdown in ("cost", "most"):
        found, moved = drawn(pair, sql, pushdown=pushdown)
        assert len(found) == rows
        assert moved < 1_000


@pytest.mark.parametrize(
    "clause",
    ["2000 ROWS", "2% (bernoulli)", "reservoir(2%)", "2% (system, 5)", "2000 (reservoir, 5)"],
)
def test_rows_are_drawn_evenly(pair, clause):
    """Each bound is over six standard deviations away."""
    found, moved = drawn(pair, f"SELECT id, digit FROM src.big USING SAMPLE {clause}")
    assert len({*found}) == len(found) and moved < 5_000
    assert all((id + 100) % 10 == digit for id, digit in found)
    for counts in Counter(d for _, d in found), Counter((id + 100) * 10 // ROWS for id, _ in found):
        assert len(counts) == 10 and all(110 < count < 300 for count in counts.values())


def test_a_system_sample_may_take_whole_pages(pair):
    found, moved = drawn(pair, "FROM src.big USING SAMPLE 20%")
    assert 0.08 * ROWS < len(found) == moved < 0.35 * ROWS
    assert drawn(pair, "SELECT count(*) FROM src.big USING SAMPLE 100%")[0] == [(ROWS,)]


@pytest.mark.parametrize("clause", ["500 ROWS", "bernoulli(0.5%)"])
def test_the_rows_of_a_join_are_drawn_one_by_one(pair, clause):
    sql = f"SELECT a FROM src.big JOIN src.pairs ON id = a USING SAMPLE {clause}"
    found, _ = drawn(pair, sql, pushdown="most")
    assert 350 < len({*found}) <= len(found) < 650


def test_a_random_condition_is_a_sample(pair):
    found, moved = drawn(pair, "SELECT digit FROM src.big WHERE random() < 0.1 AND digit = 3")
    assert 800 < len(found) == moved < 1_200 and {*found} == {(3,)}


def test_a_random_key_that_is_selected_is_the_least(pair):
    found, _ = drawn(pair, "SELECT random() AS r FROM src.big ORDER BY r LIMIT 10")
    assert max(found) < (0.01,)


def test_the_sample_comes_before_where(pair):
    found, _ = drawn(pair, "FROM src.big WHERE digit = 3 USING SAMPLE 1000")
    assert 40 < len(found) < 170


def test_only_a_seed_repeats_the_rows(pair):
    sql = "SELECT id FROM src.big USING SAMPLE 50"
    assert sorted(drawn(pair, sql)[0]) != sorted(drawn(pair, sql)[0])
    assert len({frozenset(drawn(pair, f"{sql} (reservoir, {n})")[0]) for n in (1, 1, 2)}) == 2


@pytest.mark.parametrize(  # in SQLite, a key of several columns may hold nulls
    ("pair", "table"),
    [("postgres", "pairs"), ("mysql", "pairs"), ("sqlite", "big")],
    indirect=["pair"],
)
@pytest.mark.parametrize("clause", ["reservoir(50 ROWS)", "bernoulli(1%)", "reservoir(1%)"])
def test_a_seed_draws_the_same_rows_in_every_engine(pair, pair_on, table, clause):
    sql = f"FROM src.{table} USING SAMPLE {clause} REPEATABLE (42)"
    expected = {*drawn(pair_on("postgres", prepare), sql)[0]}
    assert {*drawn(pair, sql)[0]} == expected
    with pytest.MonkeyPatch.context() as patch:  # so that DuckDB draws them
        patch.setattr(type(pair.db.catalog.engines["src"].dialect), "random", "")
        pair.forget_plans()
        found, moved = drawn(pair, sql)
    pair.forget_plans()
    assert {*found} == expected and moved == ROWS


def test_a_seed_needs_no_key(pair):
    assert len(drawn(pair, "FROM src.keyless USING SAMPLE 50 (reservoir, 1)")[0]) == 50
