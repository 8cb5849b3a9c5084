"""A fragment with far more or fewer rows than estimated has the rest of the query planned again."""

import json

import pytest

import thalweg
from testbed.databases import SqliteDatabase
from tests.adapting.conftest import rows_of
from thalweg.execution import surprises
from thalweg.execution.fetching import Fetcher
from thalweg.optimizer.adapting import replanner

ORDERS = 300_000
SPENT = """SELECT count(*), sum(total) FROM people.customers c
           JOIN src.orders o ON o.customer = c.id WHERE c.tier {}"""


@pytest.fixture
def db(source, tmp_path):
    people = SqliteDatabase(tmp_path / "people.sqlite")
    customers = "SELECT i AS id, (i < 10)::INT AS tier FROM range(20000) r(i)"
    people.load("customers", rows_of(customers), ["id"])
    orders = f"SELECT i AS id, i % 20000 AS customer, 2 AS total FROM range({ORDERS}) r(i)"
    source.load("orders", rows_of(orders), ["id"], ["customer"])
    with thalweg.connect({"src": source.url, "people": people.url}) as session:
        yield session


def fetches(result, source):
    return [r for r in result.stats.transfers if r.movement == "fetch" and r.source == source]


def test_more_rows_and_then_no_surprise(db, misjudge):
    misjudge(customers=5)
    first = db.sql(SPENT.format("= 0"))
    assert first.fetchall() == [(ORDERS - 150, 2 * (ORDERS - 150))]
    [change] = first.stats.changes
    assert "has 19,990 rows, and was estimated at 5" in change.cause
    assert len(fetches(first, "people")) == 1  # its rows are kept
    assert all(record.movement == "fetch" for record in first.stats.transfers)

    plan = db.explain(SPENT.format("= 0"))
    assert any(round(node.rows) == 19_990 for node in plan.root.walk())
    assert thalweg.replay(plan.dump()).shape() == plan.shape()
    assert "19990" in str(json.loads(plan.dump())["lessons"])
    assert "19990" not in str(json.loads(plan.dump(values=False))["lessons"])
    again = plan.run()
    assert again.fetchall() == [(ORDERS - 150, 2 * (ORDERS - 150))]
    assert again.stats.changes == []


def test_fewer_rows_break_off_a_fetch(db, misjudge, monkeypatch):
    """The other source is made to wait, so that the small fetch is sure to end first."""
    read = Fetcher._read

    def read_when_wanted(fetcher, part, download):
        while download.fragment.rows > ORDERS / 2 and not download.dropped:
            with fetcher.changed:
                fetcher.changed.wait(0.01)
            fetcher.check()
        read(fetcher, part, download)

    monkeypatch.setattr(Fetcher, "_read", read_when_wanted)
    monkeypatch.setattr(surprises, "_EARLY", float("inf"))
    monkeypatch.setattr(replanner, "WORTH_REPLANNING", 0.001)
    misjudge(customers=20_000)
    query = (
        "SELECT o.id FROM people.customers c JOIN src.orders o ON o.customer = c.id WHERE tier = 1"
    )
    result = db.sql(query, timeout=60)
    assert sorted(result.fetchall()) == [(i,) for i in range(ORDERS) if i % 20000 < 10]
    assert [record.note for record in fetches(result, "src")] == ["broken off", ""]
    assert result.stats.rows_moved < 200


@pytest.mark.parametrize("source", ["postgres"], indirect=True)
def test_explain_shows_both_plans(db, misjudge):
    misjudge(customers=5)
    before, after = str(db.explain(SPENT.format("= 0"), analyze=True)).split("The plan changed")
    assert "sent to people" in before
    assert "Read " in after
    assert "sent to people" not in after
    assert "19,990" in after


@pytest.mark.parametrize("source", ["sqlite"], indirect=True)
@pytest.mark.parametrize("hint", [{"pin": {"join": "duckdb"}}, {"pushdown": "none"}])
def test_a_plan_that_was_asked_for_stands(db, misjudge, hint):
    misjudge(customers=5)
    result = db.sql(SPENT.format("= 0"), **hint)
    assert result.fetchall() == [(ORDERS - 150, 2 * (ORDERS - 150))]
    assert result.stats.changes == []


@pytest.mark.parametrize("source", ["sqlite"], indirect=True)
def test_a_subquery_becomes_a_join_in_the_new_plan(db):
    """The first plan keeps it for a cast that can fail, then prunes that and the join's column."""
    plan = db.explain(
        """WITH o AS (SELECT customer, total::DOUBLE + id AS x, total::VARCHAR::INT AS unused
                      FROM src.orders WHERE id < 9)
           SELECT id FROM people.customers c WHERE id < 10 AND NOT EXISTS (
               SELECT x FROM o WHERE o.customer = c.id GROUP BY x HAVING x NOT IN (2, 3))
           ORDER BY id""",
        disabled_rules=["reduce_subquery"],
    )
    rest = plan.physical.adapter.rest({})
    assert plan._origin.run(rest).fetchall() == [(0,), (1,), (9,)]
