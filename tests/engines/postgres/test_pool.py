"""The pool and its leases, over connections that only keep count."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from thalweg.engines.sql.driver.lease import Lease, borrow
from thalweg.engines.sql.driver.pool import Disconnected, Pool, Refused
from thalweg.errors import Cancelled, SourceError


class Server:
    def __init__(self, room=100):
        self.room, self.open, self.peak = room, set(), 0

    def connect(self):
        if len(self.open) >= self.room:
            raise Refused("full")
        self.open.add(connection := Connection(self))
        self.peak = max(self.peak, len(self.open))
        return connection


class Connection:
    def __init__(self, server):
        self.server, self.cancelled, self.dead = server, threading.Event(), False

    def rollback(self):
        if self.dead:
            raise Disconnected("gone")

    def begin(self, limits_lock_waits=False):
        self.rollback()

    def cancel(self):
        self.cancelled.set()

    def close(self):
        self.server.open.remove(self)


@pytest.mark.parametrize(("limit", "room"), [(1, 9), (3, 9), (9, 2)])
def test_many_queries_of_many_parts_share_few_connections(limit, room):
    server = Server(room)
    pool = Pool("s", server.connect, limit, patience=1)
    using = set()

    def part(lease):
        with lease.turn() as connection:
            lease.share(Connection.begin, 4)
            assert connection not in using
            using.add(connection)
            threading.Event().wait(0.001)
            using.remove(connection)

    def query(_):
        lease = Lease(pool, Connection.begin)
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(part, [lease] * 8))
        lease.close()

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(query, range(24)))
    assert server.peak == min(limit, room)


def test_a_dead_connection_is_replaced():
    server = Server()
    pool = Pool("s", server.connect, 1, patience=1)
    with borrow(pool, Connection.begin) as first:
        pass
    first.dead = True
    with borrow(pool, Connection.begin) as second:
        pool.close()
        assert server.open == {second} != {first}
    pool.wait_until_stopped()
    assert not server.open
    with pytest.raises(SourceError, match="s is closed"), borrow(pool, Connection.begin):
        pass


def test_a_server_full_of_others_is_given_up_on():
    pool = Pool("s", Server(room=0).connect, 1, patience=0.01)
    with pytest.raises(Refused), borrow(pool, Connection.begin):
        pass


def test_cancel_ends_a_wait_and_a_statement():
    server = Server()
    pool = Pool("s", server.connect, 1, patience=1)
    running, waiting = Lease(pool, Connection.begin), Lease(pool, Connection.begin)
    with ThreadPoolExecutor() as threads, running.turn() as connection:
        blocked = threads.submit(waiting.turn().__enter__)
        with pool.changed:
            while not running.wanted:
                pool.changed.wait(0.001)
        waiting.cancel()
        assert isinstance(blocked.exception(5), Cancelled)
        running.cancel()
        assert connection.cancelled.wait(5)
    pool.wait_until_stopped()
    assert not server.open
