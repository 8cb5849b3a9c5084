"""What is kept of earlier runs, and what later plans make of it."""

from dataclasses import replace

import pytest

import thalweg
from tests.adapting.conftest import rows_of
from thalweg.execution.fetching import Fetcher
from thalweg.optimizer import tuning
from thalweg.optimizer.history import store

# Every row of `a` matches every tenth of `b`, through a condition that no statistics foretell.
PAIRS = "a JOIN b ON a.x * 0 = b.y % 10"


@pytest.fixture
def db(sqlite):
    sqlite.load("t", rows_of("SELECT i AS id, i % 7 AS v FROM range(200000) r(i)"), ["id"])
    with thalweg.connect({"src": sqlite.url}) as session:
        session.sql("CREATE TABLE a AS SELECT i AS x FROM range(300) r(i)")
        session.sql("CREATE TABLE b AS SELECT i AS y FROM range(3000) r(i)")
        yield session


def test_a_join_is_known_in_any_order_and_within_a_larger_one(db):
    first = f"SELECT x, v FROM {PAIRS} JOIN src.t ON t.id = b.y"
    assert db.explain(first).root.rows < 10_000
    assert len(db.sql(first).fetchall()) == 90_000
    reordered = "SELECT id FROM src.t JOIN b ON y = id JOIN a ON a.x * 0 = b.y % 10"
    assert db.explain(reordered).root.rows == pytest.approx(90_000, rel=0.01)
    doubled = f"{first} CROSS JOIN (VALUES (1), (2))"
    assert db.explain(doubled).root.rows == pytest.approx(180_000, rel=0.01)
    other = "SELECT x, v FROM a JOIN b ON a.x = b.y JOIN src.t ON t.id = b.y"
    assert db.explain(other).root.rows < 10_000


def test_a_half_read_result_teaches_nothing(db):
    query = "SELECT x, id FROM a, src.t WHERE id < 3000"
    whole = db.explain(query).root.rows
    with db.sql(query) as result:
        result.fetchone()
    assert db.explain(query).root.rows == pytest.approx(whole) == pytest.approx(900_000, rel=0.5)


def test_lessons_are_bounded(db, misjudge, monkeypatch):
    monkeypatch.setattr(store, "LESSONS_PER_TABLE", 3)
    misjudge(t=100_000)
    for last in range(8):
        assert len(db.sql(f"SELECT id FROM src.t WHERE id < {last}").fetchall()) == last
    assert [len(kept.sizes) for kept in db._shared.history._tables.values()] == [3]


def test_a_slow_source_is_priced_as_it_is(db, monkeypatch):
    timing = Fetcher.timing

    def tenfold(fetcher, download):
        """Ten times the first estimate, whatever this machine takes."""
        return timing(fetcher, download)._replace(actual=10 * cost)

    query = "SELECT id, v FROM src.t"
    cost = db.explain(query).cost
    monkeypatch.setattr(Fetcher, "timing", tenfold)
    monkeypatch.setattr(store, "NOTICED_SLOWNESS", tuning.NOTICED_SLOWNESS)
    for _ in range(tuning.TIMINGS_NEEDED - 1):
        db.sql(query).to_arrow()
    assert db.explain(query).cost == cost
    for _ in range(tuning.TIMINGS_KEPT):
        db.sql(query).to_arrow()
    plan = db.explain(query)
    assert plan.cost == pytest.approx(10 * cost, rel=0.2)
    assert thalweg.replay(plan.dump()).cost == pytest.approx(plan.cost)


def test_remember_must_be_true_or_false():
    with pytest.raises(thalweg.Error, match="remember must be True or False"):
        thalweg.connect(remember="no")


def test_round_trips_tell_nothing_of_a_far_sources_speed(db, monkeypatch):
    engine = db.explain("FROM src.t").physical.adapter.whole.engines["src"]
    monkeypatch.setattr(type(engine), "profile", replace(engine.profile, latency=0.5))
    timing = Fetcher.timing
    monkeypatch.setattr(Fetcher, "timing", lambda *fetch: timing(*fetch)._replace(actual=5.0))
    monkeypatch.setattr(store, "NOTICED_SLOWNESS", tuning.NOTICED_SLOWNESS)
    cost = db.explain("FROM src.t").cost
    for key in range(tuning.TIMINGS_KEPT):
        db.sql(f"SELECT v FROM src.t WHERE id = {key}").fetchall()
    assert db.explain("FROM src.t").cost == cost
