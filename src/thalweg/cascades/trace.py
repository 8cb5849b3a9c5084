"""A record of jobs, state changes and rule firings.

A traced job runs on a copy of its table whose actions take notes, so other searches pay nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

from thalweg.cascades.jobs import Transformation
from thalweg.cascades.machine import Action, Event, StateMachine
from thalweg.cascades.scheduler import Job, Scheduler
from thalweg.cascades.search import Search


class Step(NamedTuple):
    """One action of one job. Jobs are numbered from 1, as they are scheduled."""

    job: int
    parent: int | None
    kind: str
    subject: str
    state: str
    event: Event
    next_state: str

    def __str__(self) -> str:
        change = f"{self.state} --{self.event}--> {self.next_state}"
        return f"#{self.job} {self.kind} {self.subject}: {change}"


@dataclass
class RuleStatistics:
    firings: int = 0
    results: int = 0  # duplicates included
    seconds: float = 0.0  # filing the results included


@dataclass
class Trace:
    steps: list[Step] = field(default_factory=list)
    rules: dict[str, RuleStatistics] = field(default_factory=lambda: defaultdict(RuleStatistics))

    def summary(self) -> str:
        """Counts and time per rule, slowest first."""
        width = max(map(len, ["rule", *self.rules]))
        lines = [f"{'rule':{width}}  firings  results        ms"]
        for name, rule in sorted(self.rules.items(), key=lambda item: -item[1].seconds):
            lines.append(
                f"{name:{width}}  {rule.firings:7}  {rule.results:7}  {rule.seconds * 1e3:8.3f}"
            )
        return "\n".join(lines)

    def __str__(self) -> str:
        return "\n".join([*map(str, self.steps), "", self.summary()])


class TracingScheduler(Scheduler):
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace
        self._numbers: dict[Job | None, int] = {}
        self._machines: dict[StateMachine, StateMachine] = {}

    def schedule(self, parent: Job | None, jobs: Sequence[Job]) -> bool:
        scheduled = super().schedule(parent, jobs)
        for job in jobs:
            self._numbers[job] = len(self._numbers) + 1
            job.state = self._traced(job.machine).initial
        return scheduled

    def _traced(self, machine: StateMachine) -> StateMachine:
        if machine not in self._machines:
            self._machines[machine] = StateMachine(
                {
                    state: (self._noting(state, action, transitions), transitions)
                    for state, (action, transitions) in machine.table.items()
                }
            )
        return self._machines[machine]

    def _noting(self, state: str, action: Action, transitions: Mapping[Event, str]) -> Action:
        def act(job: Job, search: Search) -> Event:
            firings, results, started = search.firings, search.results, perf_counter()
            event = action(job, search)
            if isinstance(job, Transformation) and search.firings > firings:
                statistics = self._trace.rules[job.rule.name]
                statistics.seconds += perf_counter() - started
                statistics.firings += search.firings - firings
                statistics.results += search.results - results
            number, parent = self._numbers[job], self._numbers.get(job.parent)
            kind = type(job).__name__
            self._trace.steps.append(
                Step(number, parent, kind, job.subject, state, event, transitions[event])
            )
            return event

        return act
