"""Names across databases, local tables and views."""

import duckdb
import pytest

from thalweg.algebra import types
from thalweg.algebra.tables import Field, Table
from thalweg.binder import bind, parse
from thalweg.binder.catalog import Resolution
from thalweg.engines.duckdb import LocalEngine
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.engines.interface import Engine
from thalweg.errors import QueryError
from thalweg.session.catalog.session_catalog import SYSTEM_PREFIXES, SessionCatalog, system_views
from thalweg.session.catalog.shared_catalog import AttachedDatabase, SharedCatalog


class Database:
    """The part of an engine that a catalog uses."""

    tables_named, must_ask_for = Engine.tables_named, Engine.must_ask_for

    def __init__(self, name, *tables):
        self.name = name
        self.tables = {}
        for table in tables:
            self.define(table, id=types.INTEGER)

    def define(self, name, /, **columns):
        fields = tuple(Field(*column) for column in columns.items())
        self.tables[name] = Table(self.name, f"{self.name}.{name}", name, fields, 1)

    def table(self, name, schema=None):
        return self.tables.get(name.lower()) if schema in (None, "public") else None

    def table_names(self):
        return [(None, name) for name in self.tables]

    def native(self, sql):
        return self.tables[sql.split()[-1]]


@pytest.fixture(params=[None, "local.duckdb"], ids=["memory", "file"])
def catalog(request, tmp_path):
    local = LocalEngine(request.param and tmp_path / request.param, threads=1)
    local.cursor().execute("CREATE TABLE notes (id INTEGER)")
    catalog = SessionCatalog(SharedCatalog(local), LocalSession(local))
    for engine in Database("shop", "orders", "people", "notes"), Database("crm", "people"):
        catalog.shared.attach(AttachedDatabase(engine, local.time_zone))
    yield catalog
    local.close()


def bound(catalog, sql):
    return bind(parse(sql)[0], None, catalog, catalog.local.cursor())


def create(catalog, sql):
    catalog.create_view(parse(sql)[0])


@pytest.mark.parametrize(
    ("sql", "tables"),
    [
        ("SELECT shop.orders.id FROM SHOP.Orders", ["shop.orders"]),
        ("SELECT orders.id FROM shop.public.orders", ["shop.orders"]),
        ("SELECT orders.id FROM orders, notes", ["shop.orders", "notes"]),
        ("SELECT native.id FROM native('crm', 'TABLE people')", ["crm.people"]),
        ("WITH people AS (FROM orders) FROM people", ["shop.orders"]),
        ("WITH orders AS (FROM orders) FROM orders", ["shop.orders"]),
    ],
)
def test_resolution(catalog, sql, tables):
    assert [table.name for table in Resolution(parse(sql)[0], catalog).tables] == tables
    assert bound(catalog, sql).names == ("id",)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("FROM people", "ambiguous: write shop.people or crm.people"),
        ("FROM ordres", "Did you mean shop.orders"),
        ("FROM crm.peple", "Did you mean crm.people"),
        ("FROM native('shp', 'TABLE orders')", "Did you mean shop"),
    ],
)
def test_a_bad_name_is_explained(catalog, sql, message):
    with pytest.raises(QueryError, match=message):
        bound(catalog, sql)


@pytest.mark.parametrize(
    "sql", ["SELECT count(*) FROM shop.orders", "FROM shop.orders WHERE id = 1"]
)
def test_a_shadow_cannot_be_read(catalog, sql):
    bound(catalog, sql)
    with pytest.raises(duckdb.Error, match=r"shop\.orders can only be read"):
        catalog.local.cursor().execute(sql).fetchall()


def test_a_changed_table_shows_through_its_views(catalog):
    create(catalog, "CREATE VIEW orders (key) AS SELECT * FROM orders")
    assert bound(catalog, "FROM orders").names == ("key",)
    catalog.engines["shop"].define("orders", id=types.BIGINT, day=types.DATE)
    query = bound(catalog, "FROM orders")
    assert query.names == ("key", "day")
    assert [column.type for column in query.columns] == [types.BIGINT, types.DATE]


def test_views_are_created_replaced_and_dropped(catalog):
    create(catalog, "CREATE VIEW v AS SELECT id AS a FROM native('crm', 'TABLE people')")
    create(catalog, "CREATE VIEW IF NOT EXISTS v AS SELECT 1 AS ignored")
    create(catalog, "CREATE VIEW w AS FROM v, notes")
    assert bound(catalog, "FROM w").names == ("a", "id")
    with pytest.raises(QueryError, match="already exists"):
        create(catalog, "CREATE VIEW v AS SELECT 1")
    with pytest.raises(QueryError, match="cannot read itself"):
        create(catalog, "CREATE OR REPLACE VIEW v AS FROM w")
    create(catalog, "CREATE OR REPLACE VIEW v AS SELECT 1 AS b")
    assert bound(catalog, "FROM w").names == ("b", "id")
    catalog.views.drop("v", temporary=False)
    with pytest.raises(QueryError, match="no table named v"):
        bound(catalog, "FROM w")


def test_detaching_settles_an_ambiguous_name(catalog):
    assert catalog.shared.detach("CRM").name == "crm"
    assert bound(catalog, "FROM people").relation.table.name == "shop.people"


def test_every_system_view_has_a_known_prefix():
    assert system_views() and all(name.startswith(SYSTEM_PREFIXES) for name in system_views())
