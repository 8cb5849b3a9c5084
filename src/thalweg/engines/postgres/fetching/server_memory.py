"""Lets a server process reuse one pack's memory for the next.

The GNU C library gives freed memory back to the kernel once there is twice as much of it as the
largest block that was ever freed. A pack is copied four times on its way out, so each would fault
in all of its pages anew, which takes a quarter of the server's time on text. After one larger block
has been freed, the process keeps up to twice its size.
"""

from __future__ import annotations

from weakref import WeakSet

from thalweg.engines.postgres.driver.connection import PostgresConnection

_LARGE_BLOCK = "SELECT pg_catalog.repeat(pg_catalog.repeat('x', 1024), 8192) IS NULL"  # 8 MB
_prepared: WeakSet[PostgresConnection] = WeakSet()


def make_room(connection: PostgresConnection) -> list[str]:
    """The statements to send before a pack. There are none after a connection's first."""
    if connection in _prepared:
        return []
    _prepared.add(connection)
    return [_LARGE_BLOCK]
