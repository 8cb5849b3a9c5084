"""Timers that are cheap to set and to cancel, for limits that few statements ever reach."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from threading import Condition, Thread
from time import monotonic

from thalweg.cancellation import in_background
from thalweg.forking import notify_of_forks

_LINGER_SECONDS = 0.25  # for which the clock's thread may outlast the last alarm


class Alarm:
    """Unless it is cancelled in time, the action runs on a thread of its own."""

    def __init__(self, seconds: float, action: Callable[[], object]) -> None:
        self.due = monotonic() + seconds
        self.action = action
        _clock.add(self)

    def cancel(self) -> None:
        _clock.pending.discard(self)


class _Clock:
    """One thread waits for all alarms. A new one wakes it only if it would sleep too long."""

    def __init__(self) -> None:
        self.after_fork()
        notify_of_forks(self)

    def before_fork(self) -> None:
        pass

    def after_fork(self) -> None:
        self.pending: set[Alarm] = set()
        self._changed = Condition()
        self._wakes_at = inf  # while there is no thread

    def add(self, alarm: Alarm) -> None:
        with self._changed:
            self.pending.add(alarm)
            if self._wakes_at == inf:
                Thread(target=self._run, name="thalweg-alarms", daemon=True).start()
                self._wakes_at = monotonic()
            elif alarm.due < self._wakes_at:
                self._changed.notify()

    def _run(self) -> None:
        with self._changed:
            self._sleep()  # even if its first alarm is gone already, since more may follow
            while self.pending:
                self._ring()
                self._sleep()
            self._wakes_at = inf

    def _ring(self) -> None:
        now = monotonic()
        for alarm in self.pending.copy():
            if alarm.due <= now:
                alarm.cancel()
                in_background(alarm.action)

    def _sleep(self) -> None:
        now = monotonic()
        self._wakes_at = min([now + _LINGER_SECONDS, *(alarm.due for alarm in self.pending.copy())])
        self._changed.wait(self._wakes_at - now)


_clock = _Clock()
