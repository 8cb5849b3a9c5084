"""The scheduler: it runs jobs depth first, with a waiting list in place of the call stack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from thalweg.cascades.machine import COMPLETED, State, StateMachine


class Job:
    """A unit of search. An event that keeps its state suspends it until its children finish."""

    __slots__ = ("parent", "state", "unfinished")
    machine: ClassVar[StateMachine]
    parent: Job | None
    state: State
    unfinished: int  # how many of its children

    @property
    def subject(self) -> str:
        """What the job works on, for a trace."""
        raise NotImplementedError


class Scheduler:
    def __init__(self) -> None:
        self.waiting: list[Job] = []
        self.scheduled = 0

    def schedule(self, parent: Job | None, jobs: Sequence[Job]) -> bool:
        """Have jobs run next, in order, and then their parent. False if there are none."""
        if not jobs:
            return False
        for job in jobs:
            job.parent = parent
            job.state = job.machine.initial
        self.waiting += jobs[::-1]
        self.scheduled += len(jobs)
        if parent is not None:
            parent.unfinished = len(jobs)
        return True

    def run(self, search: object) -> None:
        """Step jobs through their tables until none is waiting."""
        waiting = self.waiting
        while waiting:
            job = waiting.pop()
            state = job.state
            while True:
                action = state.action
                following = state.transitions[action(job, search)]
                if following is state:
                    job.state = state
                    break
                if following is COMPLETED:
                    parent = job.parent
                    if parent is not None:
                        parent.unfinished -= 1
                        if not parent.unfinished:
                            waiting.append(parent)
                    break
                state = following
