"""A query that is spared DuckDB's check would have passed it, with the same names and types."""

from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import product
from random import Random
from uuid import UUID

import duckdb
import pytest

from thalweg.binder import bind, parse
from thalweg.binder.catalog import Resolution
from thalweg.binder.simple_queries import is_surely_valid
from thalweg.binder.statement import bind_resolved
from thalweg.engines.duckdb import LocalEngine
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.errors import QueryError
from thalweg.session.catalog.session_catalog import SessionCatalog
from thalweg.session.catalog.shared_catalog import SharedCatalog

TABLES = """
    CREATE TABLE a (
        id INT, "Name" TEXT, tiny TINYINT, huge UHUGEINT, price DECIMAL(9, 2), fine DECIMAL(38, 30),
        ratio FLOAT, born DATE, seen TIMESTAMPTZ, ok BOOLEAN, token UUID, doc JSON, tags TEXT[],
        mood ENUM('sad', 'ok'), b STRUCT(id INT, kind TEXT)
    );
    CREATE TABLE b ("ID" INT, name TEXT, kind TEXT, price DOUBLE, at_time TIMESTAMP, a INT);
    CREATE TABLE c (id BIGINT, kind TEXT, data BLOB, alias INT);
"""
COLUMNS = [
    *("id", "name", "tiny", "huge", "price", "fine", "ratio", "born", "seen", "ok", "token"),
    *("doc", "tags", "mood"),
]
CONSTANTS = [
    *("1", "-300", "1.50", "1e3", "170141183460469231731687303715884105727", "true", "NULL"),
    *("'x'", "'2020-01-01'", "DATE '2020-01-01'", "TIMESTAMP 'x'", "5::DATE"),
]
VALUES = [
    *(1, 2**40, 2**200, 1.5, float("nan"), Decimal("1.50"), Decimal("1e50"), True, None, [1]),
    *("x", "2020-01-01", "é", "\ud800", UUID(int=7), date.max, datetime(2020, 1, 1, tzinfo=UTC)),
]
NAMES = [
    *("id", "ID", "a.id", "b.id", "NAME", "a.name", "b.NAME", "kind", "b.kind", "price", "a.price"),
    *("tiny", "born", "doc", "x", "x.id", "a", "b", "alias", "rowid", "main.a.id", "mood"),
]
SOURCES = [
    *("a", "main.a", "a AS x", "b", "a JOIN b USING (id)", "b LEFT JOIN a USING (id, name)"),
    *("a JOIN c USING (id)", "a JOIN b USING (id, id)", "a JOIN a USING (id)", "a AS x (k)"),
    *("a JOIN b ON a.id = b.id", "a JOIN b ON id = 1", "a LEFT JOIN b AS x ON a.name = x.kind"),
    *("a JOIN b USING (id) JOIN c USING (kind)", "a JOIN b ON c.id = a.id JOIN c ON ok"),
    *("(a JOIN b USING (id)) AS x", "a FULL JOIN b USING (id)", "a SEMI JOIN b USING (id)"),
]


@pytest.fixture(scope="module")
def catalog():
    engine = LocalEngine(threads=1)
    engine.cursor().execute(TABLES)
    yield SessionCatalog(SharedCatalog(engine), LocalSession(engine))
    engine.close()


def is_spared(catalog, sql, parameters=None):
    """If it is, the binder and DuckDB must agree on its heading, or both refuse it."""
    (statement,) = parse(sql)
    if not is_surely_valid(statement, parameters, Resolution(statement, catalog)):
        return False
    cursor = catalog.cursor()
    try:
        query = bind(statement, parameters, catalog, cursor)
    except QueryError as error:
        with pytest.raises(duckdb.Error) as expected:
            cursor.sql(sql, params=parameters)
        assert str(error).partition("\n")[0] == str(expected.value).partition("\n")[0]
        return False
    expected = cursor.sql(sql, params=parameters)
    assert list(query.names) == expected.columns, sql
    assert [column.type.name for column in query.columns] == [*map(str, expected.types)], sql
    return True


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        ("SELECT * FROM b WHERE id = ?", [1]),
        ("SELECT id, doc FROM a WHERE token = $t AND born >= DATE '2020-01-01'", {"T": "x"}),
        ("SELECT b.*, tiny FROM a LEFT JOIN b ON a.id = b.a WHERE tiny IN ($1, $2, $1)", [1, 2]),
        ("SELECT price * (1 - ratio) AS net FROM a ORDER BY net DESC, id LIMIT ? OFFSET 5", [10]),
        ("SELECT count(*) AS n, sum(price) AS total, max(born) AS last FROM a WHERE ok", None),
        ("SELECT kind, count(*) AS n FROM b GROUP BY b.kind, id ORDER BY n DESC, id", None),
    ],
)
def test_usual_lookups_are_spared(catalog, sql, parameters):
    assert is_spared(catalog, sql, parameters)


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        ("SELECT id FROM a WHERE id = ?", []),
        ("SELECT id FROM a WHERE id = ?", [1, 2]),
        ("SELECT id FROM a WHERE id = $2", [1, 2]),
        ("SELECT id FROM a WHERE id = $x", [1]),
        ("SELECT id FROM a WHERE id = $x", {"x": 1, "X": 2}),
        ("SELECT id FROM a LIMIT ?", [-1]),
        ("SELECT id FROM a WHERE id LIKE 'x'", None),
        ("SELECT id, count(*) AS n FROM a", None),
        ("SELECT count(*) AS n, id FROM a", None),
        ("SELECT count(*) AS n FROM a ORDER BY id", None),
    ],
)
def test_mistakes_are_left_to_duckdb(catalog, sql, parameters):
    assert not is_spared(catalog, sql, parameters)


def test_comparisons_of_every_pair_of_types(catalog):
    forms = ["{} = {}", "{1} < {0}", "{} IN ({}, '1')", "{0} BETWEEN {1} AND {0}", "{} LIKE {}"]
    others = [(other, None) for other in COLUMNS + CONSTANTS] + [("$1", [v]) for v in VALUES]
    spared = [
        is_spared(catalog, f"SELECT id FROM a WHERE {form.format(column, other)}", parameters)
        for column, (other, parameters), form in product(COLUMNS, others, forms)
    ]
    assert sum(spared) > 300


def test_arithmetic_and_totals_of_every_type(catalog):
    pairs = product(COLUMNS[:8], "+-*/", COLUMNS[:8] + CONSTANTS[:5])
    items = [" ".join(pair) for pair in pairs]
    items += [f"{name}({c})" for name in ("count", "min", "sum", "avg") for c in COLUMNS]
    items += ["sum(fine * fine)", "sum(1 - tiny)", "avg(price * (1 - ratio))"]
    assert sum(is_spared(catalog, f"SELECT {item} AS v FROM a") for item in items) > 200


def test_names_in_every_clause(catalog):
    random = Random(0)

    def item():
        name, alias = random.choice(NAMES), random.choice(["x", "id", "kind", "Name"])
        star, total = f"{name.split('.')[0]}.*", f"max({name}) AS {alias}"
        return random.choice([name, name, f"{name} AS {alias}", "*", star, total])

    def query():
        items = [item() for _ in range(random.randint(1, 2))]
        name, first = random.choice(NAMES), items[0].partition(" ")[0]
        clauses = [f"WHERE {name} IS NULL", f"GROUP BY {first}", f"GROUP BY {name}", ""]
        select = f"SELECT {random.choice(['', 'DISTINCT'])} {', '.join(items)}"
        order = random.choice(["", f"ORDER BY {random.choice(NAMES)}"])
        return f"{select} FROM {random.choice(SOURCES)} {random.choice(clauses)} {order}"

    assert sum(is_spared(catalog, query()) for _ in range(1500)) > 30


def test_a_lookup_is_bound_with_no_call_of_duckdb(catalog):
    (statement,) = parse("SELECT name FROM b WHERE id = ?")
    resolution = Resolution(statement, catalog)
    query = bind_resolved(statement, [1], resolution, lambda: pytest.fail("DuckDB was asked"))
    assert query.names == ("name",)
