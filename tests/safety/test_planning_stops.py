"""Every phase of planning ends soon after its statement is cancelled."""

import threading
import time
from contextlib import contextmanager
from itertools import count

import pyarrow as pa
import pytest

import thalweg
from testbed.databases import SqliteDatabase
from thalweg.binder import bind, parse
from thalweg.binder.parsing.serialization import require_valid
from thalweg.binder.parsing.tokens import split, tokens
from thalweg.cancellation import Cancellation
from thalweg.errors import Cancelled
from thalweg.optimizer import Optimization, Settings
from thalweg.session.statements.parameters import plain

PROMISED_SECONDS = 2
MILLION = f"SELECT count(*) FROM db.t WHERE id IN ({','.join(map(str, range(1_000_000)))})"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    database = SqliteDatabase(tmp_path_factory.mktemp("stops") / "source.sqlite")
    database.load("t", pa.table({"id": range(60), "a": [n % 7 for n in range(60)]}))
    with thalweg.connect({"db": database.url}) as session:
        yield session


@contextmanager
def cancelled_soon(delay=0.1):
    """The work inside takes far longer than the delay, so it must be what the cancel ends."""
    cancellation = Cancellation()
    timer = threading.Timer(delay, cancellation.cancel, [Cancelled("stop")])
    began = time.monotonic()
    timer.start()
    with pytest.raises(Cancelled, match="stop"), cancellation.in_force():
        yield
    assert time.monotonic() - began < delay + PROMISED_SECONDS
    for thread in threading.enumerate():
        if thread.name == "thalweg-call":
            thread.join()  # DuckDB cannot be closed under a call that was abandoned


def bound(db, statement, parameters=None):
    with db.catalog.local.cursor() as cursor:
        return bind(statement, parameters, db.catalog, cursor)


def optimized(db, query, **settings):
    engines = {"duckdb": db.catalog.local, **db.catalog.engines}
    return Optimization(query, engines, Settings(**settings))


def clique(size):
    tables = ", ".join(f"db.t t{n}" for n in range(size))
    conditions = " AND ".join(f"t{n}.id = t0.id" for n in range(1, size))
    return parse(f"SELECT count(*) FROM {tables} WHERE {conditions}")[0]


def test_splitting():
    with cancelled_soon():
        split("SELECT 1; SELECT " + "1," * 3_900_000)


def test_parsing_a_million_values():
    with cancelled_soon():
        parse(MILLION)


@pytest.mark.parametrize(
    "sql",
    ["SELECT '" + "''" * 3_900_000 + "'", "SELECT 1 /*" + " ." * 3_900_000 + "*/"],
    ids=["string", "comment"],
)
def test_one_long_token_is_read_in_pieces_that_can_be_stopped(sql):
    with pytest.raises(Cancelled), CancelledAt(5).in_force():
        list(tokens(sql))


def test_duckdbs_check_of_the_syntax():
    with cancelled_soon():
        require_valid("SELECT " + "1," * 200_000)


def test_duckdbs_check_of_the_types(db):
    [statement] = parse("FROM db.t, (VALUES " + "(1, 2)," * 30_000 + "(1, 2))")
    with cancelled_soon(0.05):
        bound(db, statement)


def test_parameters(db):
    with cancelled_soon():
        plain([[[0] * 1_000_000] * 50])
    [statement] = parse("FROM db.t WHERE id IN $1")
    with cancelled_soon(0.5):
        bound(db, statement, [list(range(1_000_000))])


def test_an_exhaustive_search_of_twelve_tables(db):
    query = bound(db, clique(12))
    with cancelled_soon(0.5):
        optimized(db, query, exhaustive=True)


def test_listing_alternatives(db):
    optimization = optimized(db, bound(db, clique(12)))
    with cancelled_soon():
        optimization.planner.alternatives(10_000_000)


class CancelledAt(Cancellation):
    """Cancels itself at the nth time that it is looked at."""

    def __init__(self, nth):
        super().__init__()
        self.looks, self._nth = 0, nth

    @property
    def cause(self):
        self.looks += 1
        return Cancelled("stop") if self.looks >= self._nth else None

    @cause.setter
    def cause(self, _):
        pass


def test_alternatives_that_were_stopped_can_be_asked_for_again(db):
    query = bound(db, clique(3))
    expected = [plan.root.cost for plan in optimized(db, query).alternatives(8)]
    for nth in count(1, 3):
        optimization = optimized(db, query)
        try:
            with CancelledAt(nth).in_force():
                optimization.alternatives(8)
            break
        except Cancelled:
            assert [plan.root.cost for plan in optimization.alternatives(8)] == expected
    assert nth > 16


@pytest.mark.parametrize(
    ("template", "separator", "item"),
    [
        ("FROM db.t WHERE id IN ({})", ", ", "#"),
        ("FROM db.t WHERE {}", " OR ", "(id = # AND a > 1)"),
        ("FROM db.t JOIN (VALUES {}) v(id) USING (id)", ", ", "(#)"),
        ("SELECT CASE {} END FROM db.t", " ", "WHEN id = # THEN 1"),
        ("{}", " UNION ALL ", "FROM db.t WHERE id = #"),
    ],
    ids=["IN", "OR", "VALUES", "CASE", "UNION"],
)
def test_parsing_binding_and_writing_look_for_a_cancel_at_each_item(db, template, separator, item):
    size = 300
    sql = template.format(separator.join(item.replace("#", str(n)) for n in range(size)))

    def looks(work):
        with (never := CancelledAt(float("inf"))).in_force():
            outcome = work()
        assert never.looks >= size
        return outcome

    [statement] = looks(lambda: parse(sql))
    looks(lambda: bound(db, statement))
    plan = db.explain(sql)
    looks(plan.to_json)  # which writes the SQL of each fragment
