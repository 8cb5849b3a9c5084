"""Which statements a session has open, so that a timeout, `cancel` and `close` reach them all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from threading import Condition, Lock, get_ident
from weakref import WeakSet

from thalweg.alarms import Alarm
from thalweg.cancellation import STOP_SECONDS, Cancellation, in_force
from thalweg.errors import Cancelled, Error
from thalweg.session.running.error_translation import as_ours
from thalweg.signals import stopped_by_signals


class Task(Cancellation):
    """One statement, or other call, from when it is made until its result is read or closed."""

    def __init__(self, supervisor: Supervisor, timeout: float | None) -> None:
        super().__init__()
        self.supervisor = supervisor
        self._holders = 0
        self._alarm = None
        if timeout is not None:
            late = Cancelled(f"The query ran past its timeout of {timeout:g} seconds")
            self._alarm = Alarm(timeout, partial(self.cancel, late))

    def hold(self) -> None:
        """It stays open until each hold is released."""
        with self.supervisor.changed:
            self._holders += 1

    def release(self) -> None:
        with self.supervisor.changed:
            self._holders -= 1
            self.ended = not self._holders
            if self.ended:
                self.supervisor.group.stopping.discard(self)
        if self.ended:
            self.lift_timeout()

    def lift_timeout(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()

    def follow(self, cancelled: Cancellation) -> None:
        """Stop for the same cause."""
        assert cancelled.cause is not None
        self.cancel(cancelled.cause)

    def mark(self, cause: Error) -> bool:
        with self.supervisor.changed:
            if not self.ended:
                self.supervisor.group.stopping.add(self)
            return super().mark(cause)

    def confirm(self) -> None:
        """The last look before a write takes effect. It waits for a `cancel` that has begun."""
        with self.supervisor.changed:
            self.check()

    def is_current(self) -> bool:
        """Whether this thread works for it."""
        return in_force() is self

    def working(self) -> AbstractContextManager[Task]:
        """This thread works for it. What goes wrong inside is raised as a `thalweg.Error`."""
        self.supervisor.require_own_process()
        return self if self.is_current() else self._taken_up()

    def __enter__(self) -> Task:
        """As `working`, on a thread that works for it already."""
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and (cause := self.cause or as_ours(error)) is not error:
            raise cause from None

    @contextmanager
    def _taken_up(self) -> Iterator[Task]:
        with stopped_by_signals(self._interrupt):
            self.supervisor.begin_work()
            try:
                with self.in_force(), self:
                    yield self
            finally:
                self.supervisor.end_work()

    def _interrupt(self) -> None:
        self.cancel(Cancelled("The query was interrupted"))


class SupervisorGroup:
    """The supervisors of the sessions that share one DuckDB, and so its Python functions."""

    def __init__(self) -> None:
        self.stopping: set[Task] = set()  # cancelled, and not yet ended
        self._members: WeakSet[Supervisor] = WeakSet()
        self._lock = Lock()

    def add(self, supervisor: Supervisor) -> None:
        with self._lock:
            self._members.add(supervisor)

    def check_caller(self) -> None:
        """Raise if this thread works for a cancelled task. One of DuckDB's may work for any."""
        if isinstance(own := in_force(), Task):
            tasks = [own]
        else:
            with self._lock:
                members = list(self._members)
            tasks = [task for supervisor in members for task in supervisor.open_tasks()]
        if all(task.cause for task in tasks):
            raise Cancelled("The query was cancelled")


class Supervisor:
    """The open statements of one session."""

    def __init__(self, group: SupervisorGroup) -> None:
        self.group = group
        self.changed = Condition()
        self.closed = False
        self.inherited = False  # by a forked child, in which its statements are the parent's
        self.cancels = 0
        self._tasks: WeakSet[Task] = WeakSet()
        self._threads_at_work: list[int] = []
        group.add(self)

    def task(self, timeout: float | None) -> AbstractContextManager[Task]:
        """Work for a new task. A call that is made for another statement is part of that one."""
        self.require_own_process()
        outer = in_force()
        if (
            isinstance(outer, Task)
            and outer.supervisor is self
            and not (outer.ended or self.closed)
        ):
            return outer
        return self._new_task(timeout)

    @contextmanager
    def _new_task(self, timeout: float | None) -> Iterator[Task]:
        with self.changed:
            if self.closed:
                raise Cancelled("The session is closed")
            self._tasks.add(task := Task(self, timeout))
            task.hold()
        try:
            with task.working():
                yield task
        finally:
            task.release()

    def open_tasks(self) -> list[Task]:
        with self.changed:
            return [task for task in self._tasks if not task.ended]

    def require_own_process(self) -> None:
        if self.inherited:
            raise Error(
                "This result or plan belongs to the process that this one was forked from."
                " Run the query again here"
            )

    def begin_work(self) -> None:
        self._threads_at_work.append(get_ident())

    def end_work(self) -> None:
        self._threads_at_work.remove(get_ident())
        if self.closed:  # only then does anyone wait
            with self.changed:
                self.changed.notify_all()

    def cancel(self, message: str = "The query was cancelled") -> None:
        with self.changed:
            self.cancels += 1
            cancelled = [task for task in self._tasks if task.mark(Cancelled(message))]
        for task in cancelled:
            task.wake()

    def close(self) -> bool:
        """Cancel everything, and take nothing more. False if it was closed already."""
        with self.changed:
            if self.closed:
                return False
            self.closed = True
        self.cancel("The session was closed")
        return True

    def wait_until_idle(self) -> None:
        """Give other threads the time to leave their cancelled statements."""
        with self.changed:
            self.changed.wait_for(lambda: set(self._threads_at_work) <= {get_ident()}, STOP_SECONDS)
