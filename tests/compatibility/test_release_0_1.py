"""What version 0.1 documented and wrote keeps working.

That version wrote the dumps and the database file in `release_0_1`, and opened its thalweg.toml.
They must never be rewritten by a later one.
"""

import gzip
import json
import pkgutil
import shutil
from pathlib import Path

import pytest

import thalweg

RELEASE = Path(__file__).with_name("release_0_1")
DUMPS = {  # the columns of each dump's query, and the engines that hold its tables
    "four_sources": (["country", "tier", "joined", "total"], {"shop", "crm", "app"}),
    "without_values": (["country", "tier", "joined", "total"], {"shop", "crm", "app"}),
    "native_query": (["n", "rank() OVER (ORDER BY id)"], {"shop"}),
    "cluster": (["page", "count_star()"], {"lake"}),
    "own_engine": (["value", "count_star()"], {"profiles"}),
}


def test_every_documented_name_is_still_there():
    def exists(name):
        owner, _, member = name.replace(":", ":.").rpartition(".")
        found = pkgutil.resolve_name(owner.replace(":.", ":"))
        return hasattr(found, member) or member in getattr(found, "__annotations__", ())

    names = (RELEASE / "documented_names.txt").read_text().split()
    assert "thalweg:connect" in names and not exists("thalweg:Session.no_such_method")
    assert [name for name in names if not exists(name)] == []


@pytest.mark.parametrize("answers", ["recorded", "missing"])
@pytest.mark.parametrize("name", DUMPS)
def test_a_dump_replays_even_if_the_search_asks_other_questions(name, answers):
    document = json.loads((RELEASE / f"{name}.json").read_text())
    if answers == "missing":
        for engine in document["engines"].values():
            engine["answers"] = {}
    plan = json.loads(thalweg.replay(json.dumps(document)).to_json())
    columns, sources = DUMPS[name]
    assert plan["columns"] == columns
    assert {fragment["engine"] for fragment in plan["fragments"]} - {"duckdb"} == sources


@pytest.fixture
def project(tmp_path):
    for name in "thalweg.toml", "returns.csv":
        shutil.copy(RELEASE / name, tmp_path)
    database = gzip.decompress((RELEASE / "work.duckdb.gz").read_bytes())
    (tmp_path / "work.duckdb").write_bytes(database)
    return tmp_path


def test_a_database_file_opens_and_can_be_added_to(project):
    with thalweg.connect(database=project / "work.duckdb") as db:
        assert db.tables() == ["kept", "sales.targets"]
        db.sql("""
            BEGIN;
            INSERT INTO kept (m) VALUES ('high'::mood);
            CREATE VIEW doubled AS SELECT twice(id) AS n, m FROM kept;
            COMMIT""")
    with thalweg.connect(database=project / "work.duckdb") as db:
        rows = db.sql("FROM doubled ORDER BY n").fetchall()
    assert rows == [(2, "low"), (4, "high"), (6, "high")]


def test_a_project_file_opens_every_time(project):
    for _ in range(2):  # its views are not stored, so they do not clash with themselves
        with thalweg.connect(config=project / "thalweg.toml") as db:
            assert db.sources == {"app": "sqlite", "returns": "file", "shop": "postgres"}
            assert (db.options.time_zone, db.options.timeout) == ("Europe/Paris", 300)
            late = "SELECT count(*) FROM late ANTI JOIN sales.targets USING (order_id)"
            assert db.sql(late).fetchall() == [(6,)]
