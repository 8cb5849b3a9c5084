"""What one search is told, beside its query and its engines."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import Literal

from thalweg.algebra.relations import Destination
from thalweg.algebra.scalars import Buffer
from thalweg.cascades import RuleSet
from thalweg.engines.interface import Engine
from thalweg.optimizer.costs import CostModel
from thalweg.optimizer.estimates.estimate import Estimate
from thalweg.optimizer.estimates.filters import Samples
from thalweg.optimizer.history.lessons import NO_LESSONS, Lessons
from thalweg.optimizer.history.store import History
from thalweg.optimizer.pins import Pin
from thalweg.optimizer.rules import RULES
from thalweg.optimizer.sites import Restraint


@dataclass(frozen=True)
class Settings:
    pushdown: Literal["cost", "most", "none"] = "cost"
    rules: RuleSet = RULES
    disabled_rules: Collection[str] = ()
    cost_model: type[CostModel] = CostModel
    pin: Pin = None
    exhaustive: bool = False
    trace: bool = False
    zone: tzinfo = UTC
    destination: Destination | None = None  # where the rows go, in place of the client
    attached: Mapping[str, Engine] = field(default_factory=dict)  # all that a rule may turn to

    # From earlier runs
    lessons: Lessons = NO_LESSONS
    history: History | None = None  # where this run's lessons go

    # From earlier plans of this run
    restraints: Mapping[str, Restraint] = field(default_factory=dict)  # by source
    samples: Samples | None = None
    buffers: Mapping[Buffer, Estimate] = field(default_factory=dict)  # that are filled already
