"""What work costs on PostgreSQL, and on the link to it."""

from __future__ import annotations

from dataclasses import replace

from thalweg.engines.interface import CostProfile
from thalweg.engines.postgres.driver.server import Server
from thalweg.engines.sql.driver.link_speed import measure_bandwidth, measure_latency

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
    cached_groups=50_000,
    boxed_sums=True,
    sort_row=1e-8,
    operation=1.2e-8,
    decimal_operation=3.5e-8,
    fetch_row=1e-7,
    fetch_value=4e-8,
    ship_value=4e-7,
    partition=6e-5,
)
_TRIALS = {  # by their bytes. The last outlasts the burst that a link allows
    rows << 15: f"SELECT repeat(repeat('x', 1024), 32) FROM generate_series(1, {rows})"
    for rows in (1, 8, 64)
}
_LONG_ENOUGH = 0.02  # seconds, beyond the round trips that TCP takes to get up to speed


def measure(server: Server, max_connections: int) -> CostProfile:
    workers = min(max_connections, max(server.facts.helpers + 1, 2))
    with server.borrow() as connection:
        run = connection.execute
        latency = measure_latency(run)
        bandwidth = measure_bandwidth(run, latency, _TRIALS, _LONG_ENOUGH + 4 * latency)
    return replace(WORK, workers=workers, latency=latency, bandwidth=bandwidth)
