"""Waiting for another thread or a server to get somewhere."""

import time

PATIENCE = 20  # seconds; only a hang takes so long

_BLOCKED = {
    "postgresql": "SELECT 1 FROM pg_stat_activity"
    " WHERE wait_event_type = 'Lock' AND datname = current_database()",
    "mysql": "SELECT 1 FROM information_schema.processlist"
    " WHERE state LIKE 'Waiting for table%' AND db = database()",
}


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def blocked_clients(database):
    return len(database.execute(_BLOCKED[database.scheme]))


def until_blocked(database, clients=1):
    """Until so many clients of a database wait for a lock."""
    eventually(lambda: blocked_clients(database) >= clients)
