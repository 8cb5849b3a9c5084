"""A fragment that would run for hours is given up, in favour of fetching its tables."""

import json

import pytest

import thalweg
from tests.adapting.conftest import rows_of
from thalweg.execution import overruns
from thalweg.execution.fragments import Fragments
from thalweg.extend import CostModel
from thalweg.optimizer.adapting.replanner import PlanAdapter
from thalweg.optimizer.history.lessons import Overrun

ROWS = 60_000
OVERLAPS = """SELECT count(*) FROM src.events e JOIN src.spans s ON e.t >= s.lo AND e.t < s.hi
              WHERE e.kind = 0 AND s.kind = 0"""


class Reckless(CostModel):
    """Sends the join, on its estimates alone."""

    def fetch(self, engine, rows, columns):
        return super().fetch(engine, rows, columns) + 0.01

    def nested_loop_risk(self, engine, left, right):
        return 0.0


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(overruns, "GRACE_SECONDS", 0.3)


@pytest.fixture
def url(source, misjudge):
    source.load("events", rows_of(f"SELECT i AS t, 0 AS kind FROM range({ROWS}) r(i)"))
    source.load("spans", rows_of(f"SELECT i AS lo, i + 2 AS hi, 0 AS kind FROM range({ROWS}) r(i)"))
    misjudge(events=30, spans=30)
    return source.url


def be_patient(monkeypatch):
    """A busy machine then has nothing given up, and a join that is sent runs into the timeout."""
    monkeypatch.setattr(overruns, "GRACE_SECONDS", 3600)


def causes(result):
    return [change.cause for change in result.stats.changes]


def test_a_join_that_no_index_serves_is_not_sent_on_an_estimate(url, monkeypatch):
    be_patient(monkeypatch)
    with thalweg.connect({"src": url}, timeout=20) as db:
        result = db.sql(OVERLAPS)
        assert result.fetchall() == [(2 * ROWS - 1,)]
        assert causes(result) == []


def test_one_row_on_a_side_is_no_risk(url, monkeypatch):
    be_patient(monkeypatch)
    latest = "SELECT count(*) FROM src.events WHERE t < (SELECT max(lo) FROM src.spans)"
    with thalweg.connect({"src": url}, timeout=20) as db:
        result = db.sql(latest)
        assert result.fetchall() == [(ROWS - 1,)]
        assert result.stats.rows_moved < 10


@pytest.mark.parametrize("connections", [1, 4])
def test_it_is_given_up_once(url, connections, monkeypatch):
    with thalweg.connect(
        {"src": url}, timeout=20, cost_model=Reckless, max_connections=connections
    ) as db:
        first = db.sql(OVERLAPS)
        assert first.fetchall() == [(2 * ROWS - 1,)]
        [cause] = causes(first)
        assert "given up after" in cause
        forgive_slow_fetches(db)
        be_patient(monkeypatch)
        again = db.session().sql(OVERLAPS)
        assert again.fetchall() == [(2 * ROWS - 1,)]
        assert causes(again) == []


def forgive_slow_fetches(db):
    """On a busy machine the plain plan may be slow too, which would earn the join another try."""
    for lessons in db._shared.history._tables.values():
        for digest, (overrun, lapses) in lessons.overruns.items():
            lessons.overruns[digest] = Overrun(overrun.seconds), lapses


def test_nothing_is_kept_without_remember(url):
    with thalweg.connect({"src": url}, timeout=20, cost_model=Reckless, remember=False) as db:
        for _ in range(2):
            result = db.sql(OVERLAPS)
            assert result.fetchall() == [(2 * ROWS - 1,)]
            assert len(causes(result)) == 1


@pytest.mark.parametrize("source", ["sqlite"], indirect=True)
def test_explain_shows_the_change(url):
    with thalweg.connect({"src": url}, timeout=20, cost_model=Reckless, remember=False) as db:
        plan = db.explain(OVERLAPS, analyze=True)
    before, after = str(plan).split("The plan changed after")
    assert "(given up after" in before
    assert "f1: given up after" in after
    assert after.count("sent to src") == 2
    [change] = json.loads(plan.to_json())["changes"]
    assert change["plan"]["root"]["actual_rows"] == 1
    assert "The plan changed after" in plan.to_html()


def test_a_walk_for_the_latest_rows_is_given_up(source, misjudge, monkeypatch):
    """No row passes, so the walk goes through all of the index."""
    events = "SELECT (i * 7919) % 300007 AS t, i % 2 AS a, i % 2 AS b FROM range(300000) r(i)"
    source.load("events", rows_of(events), indexes=["t"])
    misjudge(events=100_000)
    monkeypatch.setattr(overruns, "GRACE_SECONDS", 0)
    monkeypatch.setattr(PlanAdapter, "patience", lambda *_: 0.0)
    with thalweg.connect({"src": source.url}, timeout=60) as db:
        result = db.sql("SELECT t FROM src.events WHERE a <> b ORDER BY t DESC LIMIT 20")
        assert result.fetchall() == []
        [cause] = causes(result)
        assert "given up after" in cause
        assert len(result.stats.transfers[0].statements) <= 1  # it was stopped in the first


def test_a_long_filter_is_given_up(source, monkeypatch):
    source.load("t", rows_of("SELECT i AS v, i % 7 AS c FROM range(200000) r(i)"))
    pairs = " OR ".join(f"(v = {i * 100} AND c = {i * 100 % 7})" for i in range(200))
    monkeypatch.setattr(overruns, "GRACE_SECONDS", 0)
    monkeypatch.setattr(PlanAdapter, "patience", lambda *_: 0.0)
    with thalweg.connect({"src": source.url}, timeout=60) as db:
        result = db.sql(f"SELECT v FROM src.t WHERE {pairs} ORDER BY v")
        assert result.fetchall() == [(i * 100,) for i in range(200)]
        assert len(causes(result)) == 1
        assert result.stats.transfers[-1].rows == 200_000


def test_a_filter_that_spoils_the_plan_of_a_view_is_given_up(postgres):
    """The server expects one row on each side, and compares every pair."""
    postgres.execute(
        """CREATE TABLE t WITH (autovacuum_enabled = false) AS
               SELECT i AS id, i AS k, i AS v FROM generate_series(1, 60000) i;
           ANALYZE t; UPDATE t SET k = 1;
           CREATE VIEW pairs AS SELECT x.k AS xk, y.k AS yk FROM t x JOIN t y ON x.v = y.id"""
    )
    postgres.execute("VACUUM FULL t")
    with thalweg.connect({"src": postgres.url}, timeout=30) as db:
        result = db.sql("SELECT count(*) FROM src.pairs WHERE xk = 1 AND yk = 1")
        assert result.fetchall() == [(60_000,)]
        assert len(causes(result)) == 1


@pytest.mark.parametrize("source", ["sqlite"], indirect=True)
def test_a_sequence_is_not_drawn_from_twice(url, monkeypatch):
    monkeypatch.setattr(overruns, "GRACE_SECONDS", 0)
    monkeypatch.setattr(PlanAdapter, "patience", lambda *_: 0.0)
    with thalweg.connect({"src": url}, cost_model=Reckless, timeout=60) as db:
        db.sql("CREATE SEQUENCE ids")
        result = db.sql(
            """WITH drawn AS MATERIALIZED (SELECT nextval('ids') AS id FROM range(3))
               SELECT id FROM drawn, (SELECT count(*) AS n FROM src.events e, src.spans s
                   WHERE e.t >= s.lo AND e.t < s.hi AND e.t < 2000 AND s.lo < 2000)
               WHERE n > 0 AND id <= (SELECT max(id) FROM drawn) ORDER BY id"""
        )
        assert result.fetchall() == [(1,), (2,), (3,)]


def test_a_slow_plain_fetch_earns_the_fragment_another_try():
    assert Overrun(1.0, plain_seconds=1.5).was_at_fault
    assert not Overrun(1.0, plain_seconds=30).was_at_fault


def test_a_view_that_is_slow_by_itself_is_not_given_up(postgres, monkeypatch):
    monkeypatch.setattr(overruns, "GRACE_SECONDS", 0)
    postgres.execute(
        """CREATE TABLE t AS SELECT i FROM generate_series(1, 5000) i; ANALYZE t;
           CREATE VIEW slow AS SELECT i FROM t, (SELECT pg_sleep(0.3)) AS nap"""
    )
    with thalweg.connect({"src": postgres.url}) as db:
        result = db.sql("SELECT sum(i) FROM src.slow")
        assert result.fetchall() == [(5000 * 5001 // 2,)]
        assert (causes(result), result.stats.rows_moved) == ([], 1)


def test_a_local_join_is_not_built_for_its_keys_at_any_price(postgres, misjudge):
    """The join has billions of rows. Beside an empty table, DuckDB never looks at it."""
    postgres.load("wanted", rows_of("SELECT i AS id, 0 AS k FROM range(200000) r(i)"), ["id"])
    misjudge(a=5, b=5, wanted=200_000)
    with thalweg.connect({"src": postgres.url}, timeout=60) as db:
        db.sql("CREATE TABLE a AS SELECT i AS id, 0 AS k FROM range(200000) r(i)")
        db.sql("CREATE TABLE b AS FROM a")
        result = db.sql(
            """SELECT w.id FROM a, b, src.wanted w
               WHERE w.id = a.id + b.id AND a.k = 0 AND b.k = 0 AND w.k = 1"""
        )
        assert result.fetchall() == []
        [cause] = causes(result)
        assert "given up after" in cause


def test_a_slow_server_is_given_time_for_work_with_no_join(source):
    """Fetching the table from it would be no quicker."""
    source.load("t", rows_of("SELECT i % 3 AS k, i AS v FROM range(100000) r(i)"))
    with thalweg.connect({"src": source.url}) as db:
        plan = db.explain("SELECT sum(k), sum(v), max(v) FROM src.t").physical
        [fetch, _] = Fragments(plan).all
        allowed = plan.adapter.patience(fetch.top, fetch.cost, overruns.scans_of([fetch]))
    assert allowed > 4 * fetch.cost
