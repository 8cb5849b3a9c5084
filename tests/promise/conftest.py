"""Sessions on real servers, beside a DuckDB that holds a copy of their tables."""

from contextlib import ExitStack
from functools import cache

import duckdb
import pytest

import thalweg
from testbed.answers import check_query
from thalweg.engines.sql.driver.link import LOOPBACK_BANDWIDTH, LOOPBACK_LATENCY, MeasuredLink


class Pair:
    """A database, attached as `src`, and its copy."""

    def __init__(self, database, stack):
        self.database, self._sessions = database, stack.enter_context(ExitStack())
        self.oracle = duckdb.connect()
        self.oracle.execute("ATTACH ':memory:' AS src")

    def load(self, name, query, **keys):
        self.oracle.execute(f"CREATE TABLE src.{name} AS {query}")
        self.database.load(name, self.oracle.table(f"src.{name}").to_arrow_table(), **keys)

    def connect(self, zone="UTC", types=None):
        source = thalweg.Database(self.database.url, types=types or {})
        self._sessions.close()
        self.db = self._sessions.enter_context(thalweg.connect({"src": source}, time_zone=zone))
        self.oracle.execute(f"SET TimeZone = '{zone}'")
        return self

    def local(self, name, query):
        for side in self.db, self.oracle:
            side.execute(f"CREATE TABLE {name} AS {query}")

    def forget_plans(self):
        """For a test that changes how plans are made."""
        self.db._pipeline.cache.clear()

    def check(self, sql, **options):
        """The query's statistics, once its answer is known to be DuckDB's."""
        result = self.db.sql(sql, **options)
        check_query(result, self.oracle, sql)
        return result.stats

    def sent(self, sql, **options):
        return [text for t in self.check(sql, **options).transfers for text in t.statements]


@pytest.fixture(scope="module", autouse=True)
def loopback():
    """A busy machine can make a server seem far off, which changes the plans."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MeasuredLink, "latency", LOOPBACK_LATENCY)
        patch.setattr(MeasuredLink, "bandwidth", LOOPBACK_BANDWIDTH)
        yield


@pytest.fixture(scope="module")
def pair_on(module_database):
    """Gives an engine's pair, which `prepare` fills on first use."""

    @cache
    def pair_on(engine, prepare):
        prepare(pair := Pair(module_database(engine), stack), engine)
        return pair

    with ExitStack() as stack:
        yield pair_on


@pytest.fixture(params=["cost", "most", "none"])
def pushdown(request):
    return request.param
