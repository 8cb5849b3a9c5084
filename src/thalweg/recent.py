"""A bounded cache of things that statements make as they go, such as a view for each path read."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from threading import RLock
from typing import Generic, TypeVar
from weakref import WeakSet

from thalweg.cancellation import Cancellation, current, holding

V = TypeVar("V")


class Recent(Generic[V]):
    """Past `limit`, the least recently used are dropped, but none that an open statement uses."""

    def __init__(self, limit: int, drop: Callable[[V], object]) -> None:
        self._limit = limit
        self._drop = drop
        self._entries: dict[Hashable, tuple[V, WeakSet[Cancellation]]] = {}  # the oldest first
        self._lock = RLock()

    def get(self, key: Hashable, make: Callable[[], V]) -> V:
        with holding(self._lock):
            is_new = key not in self._entries
            value, users = (make(), WeakSet()) if is_new else self._entries.pop(key)
            self._drop_oldest(most=2 * is_new)  # more than come, so that an excess wears off
            self._entries[key] = value, users
            users.add(current())
        return value

    def _drop_oldest(self, most: int) -> None:
        for _ in range(min(most, len(self._entries) + 1 - self._limit)):
            key = next(iter(self._entries))
            value, users = self._entries.pop(key)
            if all(user.ended for user in users):
                self._drop(value)
            else:
                self._entries[key] = value, users
