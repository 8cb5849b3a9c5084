"""What `explain` returns."""

from __future__ import annotations

import json
from collections.abc import Mapping

from thalweg.algebra.plan import PhysicalPlan
from thalweg.algebra.relations import Opaque
from thalweg.engines.interface import Engine
from thalweg.execution import Fragments, Stats
from thalweg.explain.outline import outline
from thalweg.explain.text import duration, to_text


class Plan:
    """A query's plan. `stats` is set if it was run, and its actual rows and times are shown."""

    def __init__(
        self,
        physical: PhysicalPlan,
        fragments: Fragments,
        engines: Mapping[str, Engine],
        stats: Stats | None = None,
    ) -> None:
        self.physical = physical
        self.stats = stats
        self.root = outline(physical.root, fragments, engines, stats.records if stats else ())

    @property
    def cost(self) -> float:
        """Estimated seconds."""
        return self.root.cost

    @property
    def opaque(self) -> bool:
        """Whether some part is handed to DuckDB without being modelled."""
        return any(isinstance(step.operator, Opaque) for step in self.physical.root.walk())

    def to_json(self) -> str:
        """The tree of operators, each with its engine, estimates and any SQL that is sent."""
        return json.dumps({"columns": self.physical.names, "plan": self.root.data()}, indent=2)

    def __str__(self) -> str:
        text = to_text(self.root)
        if (stats := self.stats) is not None:
            text += (
                f"\n\nPlanned in {duration(stats.planning_seconds)}, "
                f"ran in {duration(stats.running_seconds)}, moved {stats.rows_moved:,} rows"
            )
        return text

    __repr__ = __str__
