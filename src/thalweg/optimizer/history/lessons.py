"""What earlier runs showed of one query's tables and sources, as plain data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import islice, product
from math import log10
from typing import NamedTuple

from thalweg.algebra.plan import Step, Transfer
from thalweg.algebra.relations import Aggregate, Filter, Join, Materialize, Relation, Scan
from thalweg.engines.interface import CostProfile
from thalweg.optimizer.history.fingerprints import Fingerprints
from thalweg.optimizer.join_graph.graph import JoinGraph

SIZED = (Scan, Filter, Aggregate, Join, JoinGraph)
"""The operators whose actual rows are worth remembering."""

_SELF_JOIN_MATCHES = 8  # ways to find one remembered join among operands that look alike


class Work(StrEnum):
    """The kinds of work whose speeds differ most between machines."""

    READING = "reading"  # scans, and what is computed from them
    PROBING = "probing"  # of indexes, which is far slower where the pages are on a disk
    SENDING = "sending"  # rows, to DuckDB


_PRICES = {
    Work.READING: (
        *("scan_row", "scan_byte", "join_row", "aggregate_row", "group", "sort_row"),
        *("operation", "decimal_operation"),
    ),
    Work.PROBING: ("lookup", "lookup_row"),
    Work.SENDING: ("fetch_row", "fetch_value"),
}


class Size(NamedTuple):
    rows: float
    operands: tuple[str, ...] = ()  # as in its fingerprint


class Overrun(NamedTuple):
    """A fragment that was given up."""

    seconds: float  # for which it had run
    plain_seconds: float = 0.0  # that the plan which replaced it then took

    @property
    def was_at_fault(self) -> bool:
        """If fetching its tables was slow too, it may yet be the better plan, given the time."""
        return self.plain_seconds <= 2 * self.seconds


@dataclass(frozen=True)
class Lessons:
    sizes: Mapping[str, Size] = field(default_factory=dict)  # by digest
    overruns: Mapping[str, Overrun] = field(default_factory=dict)  # by `fragment_digest`
    slowness: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by source and work

    def fitted(self, source: str, profile: CostProfile) -> CostProfile:
        """A source's profile, at the speeds that it has shown."""
        if source not in self.slowness:
            return profile
        prices = {
            price: getattr(profile, price) * factor
            for work, factor in self.slowness[source].items()
            for price in _PRICES[Work(work)]
        }
        return replace(profile, **prices)


NO_LESSONS = Lessons()


def fragment_digest(top: Step, fingerprints: Fingerprints) -> str:
    """A fragment is known by its joins, if it has any, whatever stands above them.

    The same SQL with ten times the keys, and so the rows, is another fragment.
    """
    below = top
    while len(below.inputs) == 1 and not isinstance(below.operator, Transfer | Materialize):
        below = below.inputs[0]
    core = below if isinstance(below.operator, Join) else top
    return f"{fingerprints.of(core.operator).digest}e{round(log10(max(core.rows, 1.0)))}"


class KnownSizes:
    """Finds the remembered sizes of one query's relations."""

    def __init__(self, sizes: Mapping[str, Size]) -> None:
        self._sizes = sizes
        self._fingerprints = Fingerprints()
        self.used: dict[str, Size] = {}

    def rows(self, relation: Relation) -> float | None:
        if not isinstance(self._fingerprints.essence(relation, ignored=()), SIZED):
            return None
        digest = self._fingerprints.of(relation).digest
        if (size := self._sizes.get(digest)) is None:
            return None
        self.used[digest] = size
        return size.rows

    def joins_in(self, graph: JoinGraph) -> dict[int, float]:
        """The rows of those sets of its operands that have been joined before."""
        masks: dict[str, list[int]] = {}
        for position, (operand, link) in enumerate(zip(graph.operands, graph.links, strict=True)):
            digest = self._fingerprints.operand(operand, link.kind)
            masks.setdefault(digest, []).append(1 << position)
        found = {}
        for mask in self._candidates(masks):
            if (rows := self.rows(graph.part(mask, frozenset()))) is not None:
                found[mask] = rows
        return found

    def _candidates(self, masks: Mapping[str, list[int]]) -> Iterator[int]:
        for size in self._sizes.values():
            if size.operands and all(operand in masks for operand in size.operands):
                choices = product(*[masks[operand] for operand in size.operands])
                for chosen in islice(choices, _SELF_JOIN_MATCHES):
                    if len(set(chosen)) == len(chosen):
                        yield sum(chosen)
