"""The parsed queries and the plans that the sessions of one `connect` keep."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock
from typing import Generic, NamedTuple, TypeVar

from thalweg.binder import Statement
from thalweg.binder.parsing.tokens import Words
from thalweg.optimizer.reuse import PlanTemplate

V = TypeVar("V")

MAX_STATEMENTS = 500
MAX_BYTES = 32 << 20  # of the plans, and again of the parsed queries
PLANS_PER_STATEMENT = 16
BYTES_PER_CHARACTER = 60  # of a query's text, once it is a tree of Python objects; roughly
_LARGEST_SHARE = 1 / 8  # of the bytes, so that no one statement drives out all the others


class KeptPlan(NamedTuple):
    template: PlanTemplate
    basis: tuple[object, ...]  # what its names meant, and DuckDB's speed. It holds while they do
    size: int  # estimated bytes


class ParsedQuery(NamedTuple):
    words: Words
    statement: Statement


class _Bounded(Generic[V]):
    """The least recently used entries are dropped first. The caller holds a lock."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()
        self._bytes = 0

    def get(self, key: Hashable) -> V | None:
        if (entry := self._entries.get(key)) is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: Hashable, value: V, size: int) -> None:
        if replaced := self._entries.pop(key, None):
            self._bytes -= replaced[1]
        if size <= _LARGEST_SHARE * MAX_BYTES:
            self._entries[key] = value, size
            self._bytes += size
        while len(self._entries) > MAX_STATEMENTS or self._bytes > MAX_BYTES:
            _, (_, dropped_size) = self._entries.popitem(last=False)
            self._bytes -= dropped_size


class PlanCache:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self.generation = 0  # how often it has been cleared
        self._queries: _Bounded[ParsedQuery] = _Bounded()
        self._plans: _Bounded[tuple[KeptPlan, ...]] = _Bounded()
        self._lock = Lock()

    def parsed(self, sql: str) -> ParsedQuery | None:
        with self._lock:
            return self._queries.get(sql)

    def keep_parsed(self, sql: str, query: ParsedQuery) -> None:
        with self._lock:
            self._queries.put(sql, query, BYTES_PER_CHARACTER * len(sql))

    def plans(self, key: Hashable) -> tuple[KeptPlan, ...]:
        """The newest come first."""
        with self._lock:
            return self._plans.get(key) or ()

    def keep(self, key: Hashable, plan: KeptPlan, generation: int) -> None:
        """Unless the cache has been cleared since its planning began, in that `generation`."""
        with self._lock:
            if generation == self.generation:
                others = [kept for kept in self._plans.get(key) or () if kept.basis == plan.basis]
                self._put(key, [plan, *others][:PLANS_PER_STATEMENT])

    def discard(self, key: Hashable, plan: KeptPlan) -> None:
        with self._lock:
            self._put(key, [kept for kept in self._plans.get(key) or () if kept is not plan])

    def clear(self) -> None:
        """Drop every plan, and with them any hold on a source or a frame."""
        with self._lock:
            self.generation += 1
            dropped, self._plans = self._plans, _Bounded()
        del dropped  # only now, since that may run a frame's finalizer

    def _put(self, key: Hashable, plans: list[KeptPlan]) -> None:
        while len(plans) > 1 and sum([plan.size for plan in plans]) > _LARGEST_SHARE * MAX_BYTES:
            plans.pop()
        self._plans.put(key, tuple(plans), sum([plan.size for plan in plans]))
