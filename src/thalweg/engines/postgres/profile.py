"""What work costs on PostgreSQL, and on the link to it."""

from __future__ import annotations

from dataclasses import replace
from time import perf_counter

from thalweg.engines.interface import CostProfile
from thalweg.engines.postgres.driver.connection import Connection
from thalweg.engines.postgres.server import Server

# Measured on PostgreSQL 15, with its tables in memory.
WORK = CostProfile(
    statement=5e-4,
    scan_row=4.5e-8,
    scan_byte=1e-10,
    lookup=1.5e-6,
    lookup_row=9e-7,
    sorted_visits=0.37,
    unshared=0.35,  # its helpers are new processes, and sit out many operators
    join_row=1.5e-7,
    aggregate_row=4e-8,
    group=7e-7,
    sort_row=1e-8,
    operation=1.2e-8,
    decimal_operation=3.5e-8,
    fetch_row=1e-7,
    fetch_value=4e-8,
    ship_value=4e-7,
)
_PROBES = (1 << 15, 1 << 18, 1 << 21)  # bytes; the last outlasts the burst that a link allows
_LONG_ENOUGH = 0.02  # seconds


def measure(server: Server, max_connections: int) -> CostProfile:
    workers = min(max_connections, max(server.facts.helpers + 1, 2))
    with server.borrow() as connection:
        latency = min(_seconds(connection, "SELECT 1") for _ in range(3))
        return replace(
            WORK, workers=workers, latency=latency, bandwidth=_bandwidth(connection, latency)
        )


def _bandwidth(connection: Connection, latency: float) -> float:
    """Send ever more, until it takes long enough to tell. Noise only ever adds time."""
    for size in _PROBES:
        probe = f"SELECT repeat(repeat('x', 1024), 32) FROM generate_series(1, {size >> 15})"
        if (seconds := _seconds(connection, probe) - latency) > _LONG_ENOUGH + 4 * latency:
            break
    seconds = min(seconds, _seconds(connection, probe) - latency)
    return size / max(seconds, 1e-4)


def _seconds(connection: Connection, sql: str) -> float:
    start = perf_counter()
    connection.execute(sql)
    return perf_counter() - start
