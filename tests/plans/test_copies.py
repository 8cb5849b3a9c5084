"""A rule that offers another table with the same rows wins wherever that is cheaper."""

import pyarrow as pa
import pytest

import thalweg
from thalweg import DeclaredDatabase, DeclaredTable, Statistics
from thalweg.extend import LOCAL, CostProfile, Pattern, Scan, rule

FAR = CostProfile(latency=0.02, bandwidth=1e7)
CUSTOMERS = DeclaredTable(
    5_000_000, {"id": "BIGINT", "city": "VARCHAR"}, keys=["id"], statistics={"city": Statistics(50)}
)
ORDERS = DeclaredTable(90_000_000, {"customer": "BIGINT", "total": "BIGINT"}, indexes=["customer"])
BY_CITY = """
    SELECT city, sum(total) FROM crm.customers c JOIN shop.orders o ON o.customer = c.id
    GROUP BY city"""


def offering(original, source, name):
    @rule(Pattern(Scan, when=lambda scan: scan.table.name == original))
    def read_copy(context, scan):
        yield scan.replace(table=context.table(source, name))

    return [read_copy]


def declared(rules):
    sources = {
        "crm": DeclaredDatabase("postgres", {"customers": CUSTOMERS}, FAR),
        "shop": DeclaredDatabase("postgres", {"orders": ORDERS, "copy": CUSTOMERS}, FAR),
        "local_copy": CUSTOMERS,
    }
    return thalweg.declare(sources, rules=rules)


def test_joins_are_offered_beside_the_copy():
    with declared(offering("crm.customers", "shop", "copy")) as db:
        plan, written_out = (
            db.explain(BY_CITY),
            db.explain(BY_CITY.replace("crm.customers", "copy")),
        )
        assert "crm" not in plan.shape()
        assert plan.cost == pytest.approx(written_out.cost, rel=0.05)
        assert plan.cost < db.explain(BY_CITY, disabled_rules=["read_copy"]).cost * 0.6


def test_a_local_copy_has_its_own_price_and_loses_to_an_index():
    with declared(offering("crm.customers", LOCAL, "local_copy")) as db:
        whole = db.explain("FROM crm.customers")
        assert "crm" not in whole.shape()
        assert whole.cost == pytest.approx(db.explain("FROM local_copy").cost, rel=0.5)
    near = DeclaredDatabase("postgres", {"customers": CUSTOMERS})
    rules = offering("crm.customers", LOCAL, "local_copy")
    with thalweg.declare({"crm": near, "local_copy": CUSTOMERS}, rules=rules) as db:
        assert "local_copy" not in db.explain("FROM crm.customers WHERE id = 7").shape()


@pytest.fixture
def replicated(postgres, sqlite):
    """The copy compares text without regard to case, and is in a source that no query names."""
    rows = "(1, 'Ada'), (2, 'ada'), (3, 'Bo'), (4, NULL)"
    sqlite.execute("CREATE TABLE people (id BIGINT, name TEXT)")
    sqlite.execute(f"INSERT INTO people VALUES {rows}")
    postgres.execute("CREATE EXTENSION citext")
    postgres.execute("CREATE TABLE people (id bigint PRIMARY KEY, name citext)")
    postgres.execute(f"INSERT INTO people VALUES {rows}")
    frame = pa.table({"id": [1, 2, 3, 4], "name": ["Ada", "ada", "Bo", None]})
    wanted = pa.table({"name": ["ada", "Bo"], "id": [2, 3]})
    return {"app": sqlite.url, "pg": postgres.url, "frame": frame, "wanted": wanted}


class SlowApp(thalweg.extend.CostModel):
    def profile_of(self, engine):
        return CostProfile(latency=10) if engine.name == "app" else engine.profile


@pytest.mark.parametrize("copy", [("pg", "people"), (LOCAL, "frame")])
@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT id FROM app.people WHERE name = 'ada'", [(2,)]),
        ("SELECT count(DISTINCT name) FROM app.people", [(3,)]),
        ("SELECT p.id FROM app.people p JOIN wanted USING (name) ORDER BY 1", [(2,), (3,)]),
        ("SELECT p.name FROM wanted JOIN app.people p USING (id) ORDER BY 1", [("Bo",), ("ada",)]),
        ("SELECT count(*) FROM app.people a JOIN app.people b USING (name)", [(3,)]),
    ],
)
def test_a_copy_is_read_by_its_own_types(replicated, copy, sql, rows):
    rules = offering("app.people", *copy)
    with thalweg.connect(replicated, rules=rules, cost_model=SlowApp) as db:
        assert db.sql(sql).fetchall() == rows
        chosen, *others = db.explain(sql).alternatives(6)
        assert "app" not in chosen.shape()
        assert all(plan.run().fetchall() == rows for plan in [chosen, *others])


def test_a_copy_that_lacks_a_column_is_named(replicated):
    rules = offering("app.people", LOCAL, "ids")
    with (
        thalweg.connect(replicated | {"ids": pa.table({"id": [1]})}, rules=rules) as db,
        pytest.raises(thalweg.QueryError, match="ids, which has no VARCHAR column name"),
    ):
        db.sql("FROM app.people").fetchall()


def test_two_tables_may_be_offered_for_each_other():
    rules = offering("crm.customers", "shop", "copy") + offering("shop.copy", "crm", "customers")
    with declared(rules) as db:
        assert "crm" not in db.explain(BY_CITY, timeout=60).shape()
