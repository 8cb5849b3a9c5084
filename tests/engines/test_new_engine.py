"""A SQL engine is its dialect, catalog and driver, in a folder that nothing else names."""

import ast
import json
import os
import re
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import duckdb
import pytest

import thalweg

PACKAGE = Path(thalweg.__file__).parent
BUILT_IN = [p for p in entry_points(group="thalweg.engines") if p.dist.name == "thalweg"]
SCRIPT = """
import json, sys, thalweg

sql = '''SELECT name FROM src.people JOIN (VALUES (7), (9), (-1)) wanted(id) USING (id)
    WHERE name <> 'n9' '''
with thalweg.connect({"src": sys.argv[1]}) as db:
    result, plan = db.sql(sql), db.explain(sql)
    dump = plan.dump()
    found = {"rows": result.fetchall(), "moved": result.stats.rows_moved, "plan": plan.shape()}
people = thalweg.DeclaredTable(50_000, {"id": "BIGINT", "name": "VARCHAR"}, keys=["id"])
with thalweg.declare({"src": thalweg.DeclaredDatabase("pond", {"people": people})}) as db:
    found["declared"] = str(db.explain(sql))
found |= {"dump": dump, "replayed": thalweg.replay(dump).shape()}
print(json.dumps(found))
"""


def test_an_entry_point_is_all_that_a_new_engine_needs(tmp_path):
    """It is then sent conditions and keys, and can be declared, dumped and replayed."""
    with duckdb.connect(tmp_path / "pond") as pond:
        pond.sql("CREATE TABLE people AS SELECT i AS id, 'n' || i AS name FROM range(50000) t(i)")
    (installed := tmp_path / "pond-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: pond\n")
    (installed / "entry_points.txt").write_text(
        "[thalweg.engines]\npond = tests.engines.pond:PondEngine"
    )
    folders = [tmp_path, PACKAGE.parent, Path(__file__).parents[2]]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    command = [sys.executable, "-c", SCRIPT, f"pond://{tmp_path / 'pond'}"]
    found = json.loads(subprocess.check_output(command, env=environment))

    assert found["rows"] == [["n7"]]
    assert found["moved"] < 10
    assert re.search(r'"name" <> ', found["declared"])
    assert json.loads(found["dump"])["engines"]["src"]["dialect"] == "pond"
    assert "PondField" in found["dump"]
    assert found["replayed"] == found["plan"]


@pytest.mark.parametrize("module", sorted({point.module for point in BUILT_IN}))
def test_nothing_outside_an_engines_folder_names_it(module):
    """Only the spelling of addresses is known elsewhere: to `locations`, and to ATTACH."""
    name = module.rpartition(".")[2]
    engine = next(point for point in BUILT_IN if point.module == module).load()
    imported = re.compile(rf"engines\.{name}\b|engines import .*\b{name}\b")
    for path in PACKAGE.rglob("*.py"):
        if path.is_relative_to(PACKAGE / "engines" / name):
            continue
        source = path.read_text()
        assert not imported.search(source), path
        if path.name != "locations.py" and "def attach(" not in source:
            nodes = ast.walk(ast.parse(source))
            constants = {node.value for node in nodes if isinstance(node, ast.Constant)}
            assert constants.isdisjoint({engine.kind, *engine.variants}), path
