"""Long queries leave a connection of the pool to brief ones."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.safety.waiting import PATIENCE, eventually

SLEEPS = {"postgresql": "SELECT pg_sleep(60)::text AS z", "mysql": "SELECT sleep(60) AS z"}
SLEEPERS = {
    "postgresql": "SELECT 1 FROM pg_stat_activity"
    " WHERE wait_event = 'PgSleep' AND datname = current_database()",
    "mysql": "SELECT 1 FROM information_schema.processlist"
    " WHERE state = 'User sleep' AND db = database()",
}
MANY_ROWS = {
    "postgresql": "SELECT generate_series(1, 2e9::int8) AS n, repeat('x', 1000) AS s",
    "mysql": "SELECT seq AS n, repeat('x', 500) AS s FROM seq_1_to_2000000000",
}


@pytest.mark.parametrize("connections", [2, 4])
def test_a_lookup_passes_long_queries(server, connect, connections):
    server.execute("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    db = connect({"db": server}, max_connections=connections)
    sleep = f"FROM native('db', '{SLEEPS[server.scheme]}')"
    with ThreadPoolExecutor(6) as threads, db.session() as busy:
        long = [threads.submit(busy.sql, sleep) for _ in range(6)]
        eventually(lambda: len(server.execute(SLEEPERS[server.scheme])) == connections - 1)
        for id in (1, 2):
            assert db.sql("FROM db.t WHERE id = ?", [id], timeout=PATIENCE).fetchall() == [(id,)]
        assert not any(query.done() for query in long)


def test_open_results_can_still_have_every_connection(server, connect):
    db = connect({"db": server}, max_connections=2, memory_limit="160MB")
    quoted = MANY_ROWS[server.scheme].replace("'", "''")
    results = [db.sql(f"FROM native('db', '{quoted}')", timeout=PATIENCE) for _ in range(2)]
    assert [result.fetchone()[0] for result in results] == [1, 1]
