"""What work costs on PostgreSQL, and on the link to it."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

from thalweg.engines.interface import CostProfile
from thalweg.engines.postgres.driver.server import Server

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


def measured(server: Server, max_connections: int) -> CostProfile:
    allowed = max(max_connections - 1, 1)  # the pool keeps one for brief queries
    workers = min(allowed, max(server.facts.helpers + 1, 2))
    return _profile(workers, server.link.latency, server.link.bandwidth)


@lru_cache(maxsize=64)
def _profile(workers: int, latency: float, bandwidth: float) -> CostProfile:
    return replace(WORK, workers=workers, latency=latency, bandwidth=bandwidth)
