"""The keywords of `connect`."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from thalweg.cascades import Rule
from thalweg.errors import Error
from thalweg.optimizer import CostModel
from thalweg.optimizer.pins import Pin


@dataclass(frozen=True)
class Options:
    time_zone: str | None = None  # the machine's, by default
    timeout: float | None = None  # seconds for one query, the reading of its result included
    memory_limit: str | None = None  # as DuckDB writes it, such as "2GB"
    threads: int | None = None
    temp_directory: str | os.PathLike[str] | None = None
    database: str | os.PathLike[str] | None = None  # a .duckdb file that keeps local tables

    # For each database, unless `attach` says otherwise
    max_connections: int = 4
    connect_timeout: float = 10.0

    # The optimizer
    pushdown: Literal["cost", "most", "none"] = "cost"
    rules: Sequence[Rule] = ()  # beside the built-in ones
    disabled_rules: Collection[str] = ()
    pin: Pin = None
    cost_model: type[CostModel] = CostModel

    def __post_init__(self) -> None:
        if self.pushdown not in ("cost", "most", "none"):
            raise Error(f"pushdown must be 'cost', 'most' or 'none', not {self.pushdown!r}")
        if self.max_connections < 1:
            raise Error("max_connections must be at least 1")
