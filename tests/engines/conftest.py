"""Oracle's MySQL, where THALWEG_ORACLE_MYSQL names the folder that holds its `mysqld`."""

import os

import pytest

from testbed.servers import MySqlServer


@pytest.fixture(scope="session")
def oracle_mysql_server():
    if not (binaries := os.environ.get("THALWEG_ORACLE_MYSQL")):
        pytest.skip("THALWEG_ORACLE_MYSQL does not name a folder with Oracle's mysqld")
    with MySqlServer({"performance-schema": "OFF"}, binaries=binaries) as server:
        yield server
