from pathlib import Path

import pytest

from thalweg.binder import bind, parse
from thalweg.engines.duckdb import LocalEngine
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.session.catalog.session_catalog import SessionCatalog
from thalweg.session.catalog.shared_catalog import SharedCatalog


@pytest.fixture(scope="package")
def local():
    engine = LocalEngine(threads=1, time_zone="Asia/Kolkata")
    engine.cursor().execute(Path(__file__).with_name("tables.sql").read_text(encoding="utf-8"))
    yield engine
    engine.close()


@pytest.fixture(scope="package")
def bound(local):
    """Binds a query to the tables of tables.sql."""
    catalog = SessionCatalog(
        SharedCatalog(local),
        LocalSession(local),
        lambda sql: local.cursor().execute(sql).fetchall(),
    )

    def bound(sql, parameters=None):
        (statement,) = parse(sql)
        return bind(statement, parameters, catalog, local.cursor())

    return bound
