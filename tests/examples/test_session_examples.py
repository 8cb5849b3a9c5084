import ast
import dbm
import json
import os
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pyarrow as pa
import pytest

import thalweg
from thalweg import extend

EXAMPLES = Path(__file__).parents[2] / "examples"
STORE = "key_value_store/key_value_store.py"


def printed(name, capsys):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "users"
    with dbm.open(str(path), "c") as entries:
        for number in range(2_000):
            entries[f"k{number}"] = f"v{number % 7}"
    return f"kv://{path}"


@pytest.fixture
def db(store):
    engine = runpy.run_path(str(EXAMPLES / STORE))["KeyValueEngine"]
    wanted = pa.table({"who": ["k8", "k8", "k9", "absent", None]})
    with thalweg.connect({"kv": engine("kv", store, None), "wanted": wanted}) as session:
        yield session


def test_the_store_is_sent_keys(capsys):
    assert "GET <keys of k1>" in printed(STORE, capsys)


@pytest.mark.parametrize(
    ("sql", "rows", "fetched"),
    [
        ("SELECT value FROM wanted JOIN entries ON who = key", [("v1",), ("v1",), ("v2",)], 2),
        ("SELECT count(value), count(*) FROM wanted LEFT JOIN entries ON who = key", [(3, 5)], 2),
        ("SELECT count(*) FROM entries", [(2_000,)], 2_000),
        ("SELECT count(*) FROM wanted JOIN entries ON who = value", [(0,)], 2_000),
        ("SELECT max(key) FROM entries WHERE value = 'v0'", [("k994",)], 2_000),
    ],
)
def test_the_store_looks_up_keys_and_scans_for_the_rest(db, sql, rows, fetched):
    result = db.sql(sql)
    assert sorted(result.fetchall()) == rows
    assert sum(t.rows for t in result.stats.transfers if t.movement == "fetch") == fetched


def test_a_plan_over_the_store_replays_without_its_engine(db):
    plan = db.explain("SELECT value FROM wanted JOIN entries ON who = key")
    replayed = thalweg.replay(plan.dump())
    assert (replayed.shape(), replayed.cost) == (plan.shape(), plan.cost)


def test_the_store_registers_by_entry_point(store, tmp_path):
    """The metadata that installing the example would write, with no need for a build."""
    folder = (EXAMPLES / STORE).parent
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    [(group, points)] = project["entry-points"].items()
    (installed := tmp_path / "store-1.dist-info").mkdir()
    (installed / "METADATA").write_text(f"Name: {project['name']}\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (installed / "entry_points.txt").write_text("\n".join(lines))
    script = f"""import thalweg
print(thalweg.connect({{"s": {store!r}}}).sql("SELECT count(*) FROM s.entries").fetchall())"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(folder)])}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment) == b"[(2000,)]\n"
    )


def test_an_own_rule_and_cost_model_change_the_plan(capsys):
    without, with_rule, answer = printed("own_rule_and_costs.py", capsys).split("\n\n")
    assert "Aggregate count(DISTINCT id) [duckdb]" in without
    assert "Aggregate count(id) [shop]" in with_rule
    assert answer == "[(20000,)]\n"


def test_a_copy_of_a_table_brings_the_join_to_its_engine(capsys):
    without, with_rule, answer = printed("copy_of_a_table.py", capsys).split("\n\n")
    assert "Scan crm.customers" in without
    assert "crm" not in with_rule
    assert "(by index) [shop]" in with_rule
    assert answer == "[('Chile', 2450), ('Kenya', 2450), ('Norway', 2450)]\n"


def test_the_own_rule_leaves_a_column_that_repeats(tmp_path):
    example = runpy.run_path(str(EXAMPLES / "own_rule_and_costs.py"))
    sources = {"shop": example["make_shop"](tmp_path / "shop.sqlite")}
    options = {"rules": [example["count_key_without_distinct"]], "pushdown": "most"}
    with thalweg.connect(sources, **options) as db:
        sql = "SELECT count(DISTINCT customer) FROM orders"
        assert db.explain(sql, trace=True).trace.rules["count_key_without_distinct"].results == 0
        assert db.sql(sql).fetchall() == [(100,)]


def test_a_plan_is_made_with_no_database(capsys):
    plan = json.loads(printed("planning_without_a_database.py", capsys))
    [remote] = [fragment for fragment in plan["fragments"] if fragment["engine"] == "shop"]
    assert 'FROM "orders"' in remote["sql"] or 'JOIN "orders"' in remote["sql"]
    assert [round(f["rows"]) for f in plan["flows"] if f["target"] == remote["name"]] == [1_000]


@pytest.mark.parametrize("name", [STORE, "own_rule_and_costs.py", "planning_without_a_database.py"])
def test_examples_use_only_public_names(name):
    public = {f"{m.__name__}.{name}" for m in (thalweg, extend) for name in m.__all__}
    used = set()
    for node in ast.walk(ast.parse((EXAMPLES / name).read_text())):
        if isinstance(node, ast.ImportFrom):
            used |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Attribute):
            assert node.attr == "__init__" or not node.attr.startswith("_")
            used.add(f"{getattr(node.value, 'id', '')}.{node.attr}")
    ours = {name for name in used if name.startswith("thalweg")}
    assert ours
    assert ours <= public
