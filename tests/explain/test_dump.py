import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

import thalweg
from thalweg.extend import CostModel, Pattern, Scan, rule

SAMPLED = """SELECT name, status FROM orders JOIN vips USING (customer)
    WHERE reverse(name) > '4' AND status <> 'x'"""


def test_a_dump_replays_in_another_process_with_no_database(shop, sqlite, tmp_path):
    plan = shop.explain(SAMPLED)
    (tmp_path / "dump.json").write_text(plan.dump())
    expected = str(plan)
    shop.close()
    sqlite.path.unlink()
    script = "import thalweg; print(thalweg.replay('dump.json'))"
    printed = subprocess.check_output([sys.executable, "-X", "utf8", "-c", script], cwd=tmp_path)
    assert printed.decode().rstrip() == expected


def test_sampled_selectivities_are_replayed(shop):
    plan = shop.explain(SAMPLED)
    document = json.loads(plan.dump())
    assert list(document["engines"]["duckdb"]["answers"].values()) == [0.6]
    document["engines"]["duckdb"]["answers"].clear()
    assert thalweg.replay(json.dumps(document)).cost != plan.cost


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_a_servers_dump_replays_and_holds_no_password(request, kind):
    server = request.getfixturevalue(kind)
    rows = {"id": range(300), "day": [date(2024, 1, 1)] * 300, "price": [Decimal("1.50")] * 300}
    server.load("t", pa.table(rows | {"name": ["a", "b", "c"] * 100}), ["id"], [["name"]])
    password = server.url.split("@")[0].rpartition(":")[2]
    sql = "SELECT day, sum(price) FROM db.t WHERE name = $name AND day > $day GROUP BY 1"
    with thalweg.connect({"db": server.url}, time_zone="Asia/Tokyo") as db:
        plan = db.explain(sql, {"name": "a", "day": date(2023, 1, 1)})
        native = db.explain("FROM native('db', 'SELECT id FROM t') WHERE id > 3")
        dumps = plan.dump(), native.dump()
    assert [str(thalweg.replay(dump)) for dump in dumps] == [str(plan), str(native)]
    assert len(password) > 5
    assert password not in "".join(dumps)


def test_a_password_in_the_query_is_masked(declared):
    plan = declared.explain("FROM orders WHERE note = 'mysql://me:hunter2@host/db'")
    for shown in (plan.dump(), str(plan), plan.to_html(), plan.to_json(), plan.memo_text()):
        assert "me:***@host" in shown
        assert "hunter2" not in shown


def test_a_dump_says_whether_it_holds_values(shop):
    plan = shop.explain(SAMPLED)
    for values in (True, False):
        dump = plan.dump(values=values)
        assert json.loads(dump)["holds_values_from_the_data"] is values
        assert ("private 3" in dump, "status 2" in dump) == (values, values)
        assert thalweg.replay(dump).physical.names == ("name", "status")


def test_a_column_that_is_not_named_gives_no_values(shop):
    assert "status 2" not in shop.explain("SELECT id FROM orders WHERE customer = 1").dump()


def test_a_pivots_columns_count_as_values(shop):
    plan = shop.explain("PIVOT (SELECT customer, status FROM orders) ON status USING count(*)")
    assert thalweg.replay(plan.dump()).physical.names == plan.physical.names
    with pytest.raises(thalweg.QueryError, match="values from the data"):
        plan.dump(values=False)


def test_views_macros_and_hints_are_replayed(shop):
    def prepare(db):
        db.sql("CREATE MACRO fourth(n) AS n // 4")

    prepare(shop)
    shop.sql("CREATE VIEW few(who, how) AS SELECT customer, status FROM orders WHERE id < 900")
    shop.sql("CREATE VIEW ours AS SELECT fourth(who) AS q FROM few JOIN vips ON who = customer")
    plan = shop.explain("FROM ours", pin={"join": "duckdb"}, disabled_rules=["reduce_by_keys"])
    assert str(thalweg.replay(plan.dump(), prepare=prepare)) == str(plan)
    assert "Ship" in thalweg.replay(plan.dump(), prepare=prepare, pin="shop").shape()


def test_a_users_cost_model_must_be_passed_again():
    class Slow(CostModel):
        def scan(self, scan):
            return 100.0

    table = thalweg.DeclaredTable(10, {"a": "INTEGER"})
    with thalweg.declare({"t": table}, cost_model=Slow) as db:
        dump = db.explain("FROM t").dump()
    with pytest.raises(thalweg.QueryError, match="cost model Slow"):
        thalweg.replay(dump)
    assert thalweg.replay(dump, cost_model=Slow).cost == 100


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ('"version": 1', '"version": 2', "has version 2"),
        ("thalweg-dump", "other", "not a dump"),
        ('"views"', '"vistas"', "damaged"),
        ('"Table"', '"Popen"', "damaged"),
        ('"BIGINT"', '"BIGINT) AS a; SELECT (1"', "not a DuckDB type"),
        ("}", "", "Cannot read"),
    ],
)
def test_a_bad_dump_is_refused(declared, before, after, message):
    dump = declared.explain("FROM vips").dump()
    with pytest.raises(thalweg.QueryError, match=message):
        thalweg.replay(dump.replace(before, after))


@pytest.mark.parametrize(
    ("condition", "value"),
    [
        ("status = $v", "confidential"),
        ("status LIKE $v", "confidential%"),
        ("reverse(name) > $v", "confidential"),
        ("list_contains($v, status)", ["confidential"]),
        ("status = ($v).a", {"a": "confidential"}),
        ("id > $v", "7391"),
        ("id > $v", 7391),
        ("id > $v", Decimal("7391.25")),
        ("DATE '2020-01-01' + id::INT > $v", "7391-05-06"),
        ("DATE '2020-01-01' + id::INT > $v", date(7391, 5, 6)),
        ("to_days(id::INT) > $v", "7391 hours"),
    ],
)
def test_a_dump_without_values_holds_no_parameter(shop, condition, value):
    sql = f"SELECT name, status FROM orders JOIN vips USING (customer) WHERE {condition}"
    dump = shop.explain(sql, {"v": value}).dump(values=False)
    document = json.loads(dump)
    for engine in document["engines"].values():  # measured figures may have any digits
        engine.update(profile=None, answers=list(engine["answers"]))
    assert not re.search(r"confidential|\b7391", json.dumps(document))
    assert thalweg.replay(dump).physical.names == ("name", "status")


def test_a_dump_without_values_holds_no_constant_of_the_query_or_its_views(shop):
    shop.sql("CREATE VIEW v AS SELECT id, status || 'confidential a' FROM orders WHERE id < 7391")
    shop.sql("CREATE VIEW w AS SELECT id, count(*) n FROM v WHERE id > 7391.5 GROUP BY 1")
    sql = """SELECT v.*, CASE WHEN n > 7391e0 THEN $$confidential b$$ END, n::DECIMAL(9, 2)
        FROM v JOIN w USING (id) -- confidential c
        JOIN native('shop', 'SELECT id FROM orders WHERE status <> ''confidential d''') USING (id)
        WHERE date_trunc('month', DATE '7391-01-01' + n::INT) > '7391-02-01' LIMIT 5"""
    dump = shop.explain(sql).dump(values=False)
    assert not re.search(r"confidential|\b7391", dump)
    assert {"1", "2", "9"} <= set(json.loads(dump)["constants_kept"]) <= {"1", "2", "9", "'month'"}
    assert "Limit 5" in thalweg.replay(dump).shape()


def test_a_range_of_stand_ins_is_not_empty(shop):
    plan = shop.explain("FROM orders WHERE id BETWEEN $1 AND 1000", [900])
    assert "id >= 101 AND id <= 102" in thalweg.replay(plan.dump(values=False)).shape()


def test_a_parameter_with_no_stand_in_refuses_the_dump(shop):
    plan = shop.explain("SELECT struct_extract({a: id}, $field) FROM orders", {"field": "a"})
    with pytest.raises(thalweg.QueryError, match="stand-ins for its parameters"):
        plan.dump(values=False)


def test_a_dump_from_before_stand_ins_opens(shop):
    plan = shop.explain(SAMPLED)
    document = json.loads(plan.dump())
    del document["constants_kept"]
    assert str(thalweg.replay(json.dumps(document))) == str(plan)


@pytest.mark.parametrize("values", [True, False])
@pytest.mark.parametrize("source", ["spare", "duckdb"])
def test_a_table_that_only_a_rule_names_is_replayed(tmp_path, source, values):
    @rule(Pattern(Scan, when=lambda scan: scan.table.name == "crm.people"))
    def read_copy(context, scan):
        yield scan.replace(table=context.table(source, "Replica"))

    rows = "WITH RECURSIVE n(id) AS (SELECT 1 UNION SELECT id + 1 FROM n WHERE id < 900) SELECT id"
    for file, table in ("crm", "people"), ("spare", "replica"):
        with closing(sqlite3.connect(tmp_path / f"{file}.sqlite")) as database:
            database.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY)")
            database.execute(f"INSERT INTO {table} {rows} FROM n")
            database.commit()
    sources = {name: tmp_path / f"{name}.sqlite" for name in ("crm", "spare")}
    with thalweg.connect(sources, rules=[read_copy]) as db:
        db.sql("CREATE TABLE replica AS FROM spare.replica")
        dump = db.explain("SELECT id FROM crm.people WHERE id > 5").dump(values=values)
    replayed = thalweg.replay(dump, rules=[read_copy])
    assert replayed.shape().splitlines() == json.loads(dump)["plan"]
