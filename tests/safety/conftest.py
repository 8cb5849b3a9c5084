"""A session on real servers, and a view of what those servers are doing for it."""

import time

import pytest

import thalweg

RUNNING = {
    "postgres": "SELECT state FROM pg_stat_activity WHERE usename <> 'admin'"
    " AND datname = current_database() AND state <> 'idle'",
    "mysql": "SELECT command FROM information_schema.processlist WHERE user <> 'admin'"
    " AND db = database() AND command <> 'Sleep'"
    " UNION ALL SELECT trx_state FROM information_schema.innodb_trx"
    " JOIN information_schema.processlist ON id = trx_mysql_thread_id"
    " WHERE user <> 'admin' AND db = database()",
}


@pytest.fixture
def connect():
    sessions = []

    def connect(sources, **options):
        urls = {name: getattr(source, "url", source) for name, source in sources.items()}
        sessions.append(thalweg.connect(urls, **options))
        return sessions[-1]

    yield connect
    for session in sessions:
        session.close()


@pytest.fixture(params=["postgres", "mysql"])
def server(request):
    """A database on each server."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["postgres", "mysql", "sqlite"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def running():
    """The statements and open transactions of a database, other than an administrator's."""
    return lambda database: database.execute(RUNNING[database.scheme.replace("resql", "res")])


@pytest.fixture
def settles(running):
    """Checks that all work on a database ends within the two seconds that are promised."""

    def settles(database):
        deadline = time.monotonic() + 2
        while (left := running(database)) and time.monotonic() < deadline:
            time.sleep(0.12)  # MySQL renews its list of transactions no more often
        assert not left

    return settles
