"""A statement that asyncio waits for, and that stops when its task is cancelled."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import TypeVar

from thalweg.cancellation import Cancellation, in_background
from thalweg.errors import Cancelled

T = TypeVar("T")


async def awaited(work: Callable[[Cancellation], T]) -> T:
    """Do the work on a thread of its own. In a pool, a small query could wait behind large ones."""
    caller, outcome = Cancellation(), Future[T]()

    def run() -> None:
        try:
            outcome.set_result(work(caller))
        except BaseException as error:
            outcome.set_exception(error)

    outcome.set_running_or_notify_cancel()
    finished = asyncio.wrap_future(outcome)
    in_background(copy_context().run, run)
    try:
        return await asyncio.shield(finished)
    except asyncio.CancelledError:
        caller.cancel(Cancelled("The query was cancelled"))
        await asyncio.wait([finished])  # so that nothing of it is left when the caller goes on
        raise
    finally:
        finished.cancel()  # after a second cancel, the loop may close before the work has ended
