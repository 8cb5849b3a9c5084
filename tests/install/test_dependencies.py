"""Each dependency is declared, and works at its lower bound.

These prove most in `make test-versions`, whose plain install has no other package to lean on.
"""

import os
import subprocess
import sys
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import thalweg
from testbed import REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]


def run_thalweg(*arguments, **environment):
    program = Path(sys.executable).with_name("thalweg")
    done = subprocess.run(
        [program, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("dependency", PROJECT["dependencies"])
def test_every_dependency_has_a_lower_bound(dependency):
    assert ">=" in {bound.operator for bound in Requirement(dependency).specifier}


def test_every_module_can_be_imported():
    """In a fresh process, so that a warning from a mismatched library shows too."""
    script = """if True:
        import importlib, pkgutil, thalweg
        for module in pkgutil.walk_packages(thalweg.__path__, "thalweg."):
            if not module.name.endswith("__main__") and ".spark" not in module.name:
                importlib.import_module(module.name)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_demo():
    assert "Rows moved" in run_thalweg("demo")


@pytest.mark.parametrize(("zone", "hour"), [("UTC", "12"), ("America/New_York", "8")])
def test_a_system_with_no_time_zone_database(zone, hour):
    query = "SELECT hour(TIMESTAMPTZ '2024-07-01 12:00:00+00') AS h"
    output = run_thalweg("query", "--format", "csv", query, TZ=zone, PYTHONTZPATH="")
    assert output.split() == ["h", hour]


def test_an_instant_reaches_python():
    with thalweg.connect(time_zone="Asia/Tokyo") as db:
        [(instant,)] = db.sql("SELECT TIMESTAMPTZ '2024-07-01 12:00:00+00'").fetchall()
    assert (instant, instant.hour) == (datetime(2024, 7, 1, 12, tzinfo=UTC), 21)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_file_is_written_and_read(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    with thalweg.connect() as db:
        result = db.sql("VALUES (1, 'é', DATE '2024-02-29'), (2, '=1+1', NULL)")
        result.write(path)
        db.attach("copy", path)
        assert db.sql('FROM "copy" ORDER BY 1').fetchall() == result.fetchall()


def test_mysqls_default_login_without_tls(oracle_mysql_server):
    """An account's first login sends the password under the server's RSA key."""
    database = oracle_mysql_server.create_database()
    database.execute(
        "CREATE TABLE t AS SELECT 7 AS n;"
        "CREATE USER newcomer IDENTIFIED WITH caching_sha2_password BY 'first';"
        "GRANT SELECT ON t TO newcomer"
    )
    address = f"127.0.0.1:{oracle_mysql_server.port}/{database.name}"
    with thalweg.connect({"src": f"mysql://newcomer:first@{address}?ssl-mode=DISABLED"}) as db:
        assert db.sql("FROM src.t").fetchall() == [(7,)]
