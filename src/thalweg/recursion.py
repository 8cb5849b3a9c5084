"""Walks deep trees without raising Python's recursion limit, which belongs to the application.

The limit counts the frames of each thread apart. So a walk that has used a third of them goes on
in a new thread, while the old one waits. DataFusion's `#[recursive]` grows its stack likewise.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial, wraps
from threading import local
from typing import ParamSpec, TypeVar

from thalweg.errors import QueryError

P = ParamSpec("P")
T = TypeVar("T")

_LEVELS_BETWEEN_CHECKS = 12  # a level takes up to 20 frames, and counting the frames takes time


class _Levels(local):
    count = 0  # of the calls of `recursive` functions that are under way in this thread


_levels = _Levels()


def recursive(function: Callable[P, T]) -> Callable[P, T]:
    """Marks one function of each cycle of calls whose depth the query decides."""

    @wraps(function)
    def with_room(*args: P.args, **options: P.kwargs) -> T:
        _levels.count = level = _levels.count + 1
        try:
            if level % _LEVELS_BETWEEN_CHECKS == 0 and _stack_is_filling():
                return _on_new_stack(partial(function, *args, **options))
            return function(*args, **options)
        finally:
            _levels.count = level - 1

    return with_room


def _stack_is_filling() -> bool:
    frame, depth = inspect.currentframe(), 0
    while frame:
        frame, depth = frame.f_back, depth + 1
    return depth > sys.getrecursionlimit() // 3  # calls through C count too, and have no frames


def _on_new_stack(call: Callable[[], T]) -> T:
    executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="thalweg-deep")
    outcome = executor.submit(copy_context().run, call)
    executor.shutdown(wait=False)  # Ctrl-C must not wait for the walk
    return outcome.result()


@contextmanager
def refusing_deep_queries() -> Iterator[None]:
    """For a walk that is not marked, such as one in a user's own rule."""
    try:
        yield
    except RecursionError:
        raise QueryError("The query is nested too deeply") from None
