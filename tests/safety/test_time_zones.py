"""Sessions in different time zones take turns on the same connections."""

from datetime import UTC, datetime

import pytest

from testbed.proxy import Proxy

MIDNIGHT_UTC = {
    "postgresql": "CREATE TABLE t (at timestamptz); INSERT INTO t VALUES ('2024-01-01 00:00+00');"
    " CREATE VIEW v AS SELECT extract(hour FROM at)::int AS hour FROM t",
    "mysql": "SET time_zone = '+00:00'; CREATE TABLE t (at TIMESTAMP NULL);"
    " INSERT INTO t VALUES ('2024-01-01 00:00'); CREATE VIEW v AS SELECT hour(at) AS hour FROM t",
}
HOURS = {"UTC": 0, "Asia/Tokyo": 9, "America/Lima": 19}


@pytest.mark.parametrize("pushdown", ["most", "none"])
def test_one_connection_serves_every_zone(server, connect, pushdown):
    server.execute(MIDNIGHT_UTC[server.scheme])
    query = "SELECT t.at, hour(t.at), v.hour FROM db.t, db.v WHERE hour(t.at) = ?"
    midnight = datetime(2024, 1, 1, tzinfo=UTC)
    with Proxy(server) as proxy:
        db = connect({"db": proxy}, time_zone="UTC", max_connections=1, pushdown=pushdown)
        sessions = {zone: db.session(time_zone=zone) for zone in HOURS}
        db.sql("FROM db.t").fetchall()
        links = list(proxy.links)
        for zone, hour in [*HOURS.items(), *HOURS.items()]:
            db.set("time_zone", zone)
            for session in sessions[zone], db:
                assert session.sql(query, [hour]).fetchall() == [(midnight, hour, hour)]
        assert list(proxy.links) == links


def test_sqlite_reads_a_time_with_no_offset_in_each_sessions_zone(sqlite, connect):
    sqlite.execute("CREATE TABLE t (at TIMESTAMPTZ); INSERT INTO t VALUES ('2024-01-01 09:00:00')")
    db = connect({"db": sqlite}, time_zone="UTC")
    tokyo = db.session(time_zone="Asia/Tokyo")
    for session, hour in (db, 9), (tokyo, 0), (db, 9):
        expected = datetime(2024, 1, 1, hour, tzinfo=UTC)
        assert session.sql("SELECT t.at FROM db.t").fetchall() == [(expected,)]
