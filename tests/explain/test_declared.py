import json

import pytest

import thalweg
from thalweg import DeclaredDatabase, DeclaredTable
from thalweg.extend import CostProfile

TYPES = [
    *("BOOLEAN", "TINYINT", "UBIGINT", "BIGINT", "HUGEINT", "DECIMAL(12,2)", "FLOAT", "DOUBLE"),
    *("VARCHAR", "DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL", "UUID", "BLOB", "JSON"),
    "INTEGER[]",
]
TABLE = DeclaredTable(1_000_000, {"id": "BIGINT", "name": "VARCHAR"}, keys=["id"])


def declared_as(kind, table=TABLE, profile=None):
    return thalweg.declare({"db": DeclaredDatabase(kind, {"t": table}, profile)})


@pytest.mark.parametrize(
    ("kind", "spelling"),
    [
        ("postgres", "'x'::text"),
        ("mysql", "utf8mb4_0900_bin"),
        ("mariadb", "utf8mb4_nopad_bin"),
        ("sqlite", 'typeof(t0."name")'),
    ],
)
def test_a_kind_writes_its_own_sql(kind, spelling):
    with declared_as(kind) as db:
        assert spelling in str(db.explain("SELECT id FROM t WHERE name = 'x'"))


@pytest.mark.parametrize("kind", ["postgres", "mysql", "sqlite"])
def test_every_type_can_be_declared(kind):
    columns = {f"c{position}": type for position, type in enumerate(TYPES)}
    with declared_as(kind, DeclaredTable(10, columns)) as db:
        plan = db.explain("SELECT * FROM t")
    types = [column.type.name for column in plan.physical.columns]
    assert types == [type.replace("TZ", " WITH TIME ZONE") for type in TYPES]
    assert str(thalweg.replay(plan.dump())) == str(plan)


def test_the_profile_sets_the_cost():
    with declared_as("postgres", profile=CostProfile(latency=3.0)) as db:
        assert 3 < db.explain("SELECT name FROM t WHERE id = 1").cost < 3.1


def test_a_table_may_be_in_a_schema():
    with thalweg.declare({"db": DeclaredDatabase("postgres", {"sales.t": TABLE})}) as db:
        assert 'FROM "sales"."t"' in str(db.explain("FROM db.SALES.t"))


@pytest.mark.parametrize("table", ["orders", "vips"])
def test_a_declared_table_cannot_be_read(declared, table):
    with pytest.raises(thalweg.Error, match="only declared"):
        declared.sql(f"SELECT count(*) FROM {table}").fetchall()


@pytest.mark.parametrize(
    ("kind", "table", "message"),
    [
        ("oracle", TABLE, "no kind of engine named oracle"),
        ("sqlite", DeclaredTable(1, {"a": "WHOLE"}), "not a DuckDB type"),
        ("sqlite", DeclaredTable(1, {"a": "INT"}, keys=["b"]), "no column named b"),
        ("sqlite", DeclaredTable(-1, {"a": "INT"}), "cannot have -1 rows"),
        ("sqlite", DeclaredTable(1, {}), "no columns"),
    ],
)
def test_a_mistake_is_named(kind, table, message):
    with pytest.raises(thalweg.QueryError, match=message):
        declared_as(kind, table)


def test_json_holds_the_tree_the_fragments_and_the_flows(declared):
    plan = declared.explain("SELECT perks, total FROM orders JOIN vips USING (customer_id)")
    document = json.loads(plan.to_json())
    assert document["columns"] == ["perks", "total"]
    assert document["root"]["operator"] == "Inner join"
    assert [f["engine"] for f in document["fragments"]] == ["duckdb", "shop", "duckdb"]
    assert 'FROM "orders"' in document["fragments"][1]["sql"]
    flows = {flow["movement"]: round(flow["rows"]) for flow in document["flows"]}
    assert flows == {"keys": 50, "fetch": 500, "local": 50}
