"""Fixtures for the tests of several engines."""

import os
from contextlib import ExitStack

import pytest

import thalweg
from testbed.servers import MySqlServer


@pytest.fixture(scope="session")
def oracle_mysql_server():
    """THALWEG_ORACLE_MYSQL names the folder that holds its `mysqld`."""
    if not (binaries := os.environ.get("THALWEG_ORACLE_MYSQL")):
        pytest.skip("THALWEG_ORACLE_MYSQL does not name a folder with Oracle's mysqld")
    with MySqlServer({"performance-schema": "OFF"}, binaries=binaries) as server:
        yield server


@pytest.fixture
def connect():
    """Opens a session in which a source is `src`, and pushes to it all that it can run."""
    with ExitStack() as sessions:

        def connect(url, *, session=None, **options):
            chosen = {"pushdown": "most", "time_zone": "UTC", **(session or {})}
            db = sessions.enter_context(thalweg.connect(**chosen))
            db.attach("src", url, **options)
            return db

        yield connect
