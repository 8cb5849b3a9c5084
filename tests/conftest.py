"""Fixtures for every test: throwaway servers, fresh databases and the shared material."""

import os
import signal
from functools import cache

import pytest

from testbed import SHARED
from testbed.servers import MySqlServer, NotInstalled, PostgresServer, SqliteDatabase
from testbed.spark import SparkServer
from thalweg.execution import overruns
from thalweg.optimizer.history import store


def pytest_addoption(parser):
    parser.addoption(
        "--rewrite", action="store_true", help="rewrite the expected text in text-file tests"
    )


def pytest_configure():
    """A run in the background inherits an ignored SIGINT, and some tests press Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def skip_or_fail(reason):
    """CI must run every test, so there a missing requirement is a failure."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def installed(server_class):
    try:
        return server_class()
    except NotInstalled as missing:
        skip_or_fail(str(missing))


@pytest.fixture(scope="session")
def rewrite(request):
    return request.config.getoption("--rewrite")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        skip_or_fail("../shared is absent: it holds the public query suites and hazard cases")
    return SHARED


@pytest.fixture(scope="session")
def postgres_server():
    with installed(PostgresServer) as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server():
    with installed(MySqlServer) as server:
        yield server


@pytest.fixture(scope="session")
def oracle_mysql_server():
    """THALWEG_ORACLE_MYSQL names the folder that holds its `mysqld`."""
    if not (binaries := os.environ.get("THALWEG_ORACLE_MYSQL")):
        pytest.skip("THALWEG_ORACLE_MYSQL does not name a folder with Oracle's mysqld")
    with MySqlServer({"performance-schema": "OFF"}, binaries=binaries) as server:
        yield server


@pytest.fixture(scope="session")
def spark_server():
    with installed(SparkServer) as server:
        yield server


@pytest.fixture(scope="module")
def module_database(request, tmp_path_factory):
    """Gives an engine's database. Its server starts only if a test asks for it."""

    @cache
    def database(engine):
        if engine == "sqlite":
            return SqliteDatabase(tmp_path_factory.mktemp("sqlite") / "source.sqlite")
        return request.getfixturevalue(f"{engine}_server").create_database()

    return database


@pytest.fixture
def postgres(postgres_server):
    database = postgres_server.create_database()
    yield database
    postgres_server.drop_database(database.name)


@pytest.fixture
def mysql(mysql_server):
    database = mysql_server.create_database()
    yield database
    mysql_server.drop_database(database.name)


@pytest.fixture
def sqlite(tmp_path):
    return SqliteDatabase(tmp_path / "source.sqlite")


@pytest.fixture(scope="session", autouse=True)
def patient():
    """No plan changes merely since the machine is busy. `tests/adapting` tests those changes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(overruns, "GRACE_SECONDS", 3600)
        patch.setattr(store, "NOTICED_SLOWNESS", float("inf"))
        yield
