"""The share of a table that passes several conditions, which may well move together.

    WHERE ordered_at >= '2025-01-01' AND paid_at >= '2025-01-01' AND shipped_at >= '2025-01-01'

Each keeps a tenth of the rows, and so do all three. Only a sample of the table shows that.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from itertools import islice
from math import prod
from typing import Any

from thalweg.algebra.relations import Scan
from thalweg.algebra.scalars import Call, Column, Literal, Predicates, Recheck, Scalar, columns_of
from thalweg.algebra.tables import LOCAL, Table
from thalweg.engines.interface import Engine, KeyValues, WantedSample
from thalweg.optimizer.estimates.estimate import damped_product
from thalweg.optimizer.estimates.selectivity import well_known
from thalweg.optimizer.tuning import ROUGHLY_SAMPLED_SHARE, SAMPLE_RESOLUTION

ByColumn = Mapping[Column | None, Sequence[Scalar]]
"""Conditions by the column that they compare with constants, and under None the others."""

_MAX_SAMPLED_PARTS = 2_000  # DuckDB can take 20 s to plan an OR with ten times as many
_NO_ROWS = 1e-30


def damped_share(shares: Sequence[float]) -> float:
    """More than their product, since each further condition tends to repeat the others."""
    if len(shares) == 1:
        return shares[0]
    return 1 / damped_product([1 / max(share, _NO_ROWS) for share in shares])


def is_lookup(scan: Scan, shares: Mapping[Column | None, float]) -> bool:
    """Whether the conditions on one column leave a single row."""
    return any(share * scan.table.rows < 1.5 for column, share in shares.items() if column)


class Samples:
    """Tries one query's conditions on samples of its tables, where statistics would not do."""

    def __init__(self, engines: Mapping[str, Engine]) -> None:
        self._engines = engines
        self._shares: dict[tuple[Table, Predicates], float | None] = {}
        self._passes: dict[tuple[Column, Predicates], dict[Any, bool] | None] = {}
        self._asks_sources = True
        # What the sources have yet to fetch, and by what factor the guesses may be too low for it.
        self.wanted: dict[WantedSample, None] = {}
        self._guesses: dict[tuple[Table, Predicates], float] = {}
        self._doubts: dict[tuple[Table, Predicates], float] = {}

    @property
    def doubt(self) -> float:
        return prod(self._doubts.values())

    def settled(self) -> Samples:
        """The answers so far, for a running query, which may hold a source's only connection."""
        settled = copy(self)
        settled._asks_sources = False
        return settled

    def share(
        self, scan: Scan, by_column: ByColumn, shares: Mapping[Column | None, float]
    ) -> float:
        """`shares` has what the statistics say of each entry of `by_column`."""
        guess = damped_share([*shares.values()])
        conditions = _listed(by_column)
        self._guesses[scan.table, conditions] = guess
        all_known = all(map(well_known, conditions))
        if all_known and len(columns_of(conditions)) < 2:
            return guess
        compared = [column for column in shares if column is not None]
        strictest = min(compared, key=shares.__getitem__, default=None)
        known_share = 1.0 if strictest is None else shares[strictest]
        is_remote = scan.table.engine != LOCAL
        is_too_rare = known_share < SAMPLE_RESOLUTION or is_lookup(scan, shares)
        if is_too_rare and (is_remote or all_known):
            return guess
        if self._is_wanted(WantedSample(scan.table), scan, conditions, known_share):
            return guess
        if (sampled := self._sampled(scan, conditions)) is None:
            return guess
        share = sampled
        if is_remote and known_share < ROUGHLY_SAMPLED_SHARE:
            # A source is sampled in runs of rows, of which a narrow range meets few. So the sample
            # only says how many of the rows in that range pass the other conditions.
            within = self._sampled(scan, tuple(by_column[strictest]))
            if not within or within <= SAMPLE_RESOLUTION:
                return guess
            if within < ROUGHLY_SAMPLED_SHARE:
                share = known_share * sampled / within
        return share if sampled > SAMPLE_RESOLUTION else min(share, guess)

    def passes(self, scan: Scan, by_column: ByColumn, keys: KeyValues) -> dict[Any, bool] | None:
        """Whether each key's row passes the conditions.

        `users WHERE reputation > 5000` keeps few users, but they wrote most of the posts.
        """
        conditions = _listed(by_column)
        question = keys.key, conditions
        if conditions and self._is_wanted(WantedSample(scan.table, keys), scan, conditions, 1.0):
            return None
        if question not in self._passes:
            engine = self._engines[scan.table.engine]
            can_try = bool(conditions) and self._may_ask(scan) and _can_try(scan, conditions)
            found = engine.rows_pass(scan, conditions, keys) if can_try else None
            self._passes[question] = dict(zip(keys.values, found, strict=False)) if found else None
        return self._passes[question]

    def _is_wanted(
        self, sample: WantedSample, scan: Scan, conditions: Predicates, most: float
    ) -> bool:
        """Take note if the source lacks it. The share that passes may be up to `most`."""
        if not (self._engines[scan.table.engine].lacks(sample) and _can_try(scan, conditions)):
            return False
        self.wanted[sample] = None
        guess = self._guesses.get((scan.table, conditions), 0.0)
        self._doubts[scan.table, conditions] = max(most / max(guess, _NO_ROWS), 1.0)
        return True

    def _may_ask(self, scan: Scan) -> bool:
        return self._asks_sources or scan.table.engine == LOCAL

    def _sampled(self, scan: Scan, conditions: Predicates) -> float | None:
        question = scan.table, conditions
        if question not in self._shares:
            engine = self._engines[scan.table.engine]
            can_try = self._may_ask(scan) and _can_try(scan, conditions)
            self._shares[question] = engine.selectivity(scan, conditions) if can_try else None
        return self._shares[question]


def _listed(by_column: ByColumn) -> Predicates:
    """A recheck only repeats a condition."""
    return tuple([c for own in by_column.values() for c in own if type(c) is not Recheck])


def _can_try(scan: Scan, conditions: Predicates) -> bool:
    """They must have no effects, read nothing but the scan's row, and be quick to plan."""
    if any(c.volatile for c in conditions) or not columns_of(conditions) <= set(scan.columns):
        return False
    parts = (part for condition in conditions for part in condition.walk())
    first = list(islice(parts, _MAX_SAMPLED_PARTS + 1))
    is_plain = all(isinstance(part, Call | Column | Literal) for part in first)
    return is_plain and len(first) <= _MAX_SAMPLED_PARTS
