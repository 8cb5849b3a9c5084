"""Costs, in seconds: estimated work, priced by each engine's profile and its link."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf, log2, prod

from thalweg.algebra.equality import can_hash
from thalweg.algebra.properties import Columns, Properties
from thalweg.algebra.relations import (
    Aggregate,
    Join,
    JoinKind,
    Limit,
    Materialize,
    Operator,
    Relation,
    Repeat,
    Scan,
    Sort,
    Window,
    With,
)
from thalweg.algebra.scalars import Call, Column, KeyFilter, Literal, Scalar
from thalweg.algebra.tables import LOCAL
from thalweg.algebra.types import DOUBLE, Family
from thalweg.engines.interface import CostProfile, Engine
from thalweg.optimizer.estimates.estimator import Estimator

_SEEKS = frozenset({"=", "in", "<", "<=", ">", ">="})
_LOCAL_STEP = 6e-4  # one more DuckDB statement, to fill a buffer or to read keys from it
_CACHED_GROUPS = 100_000  # with this many, each row's group has to be fetched from memory
_CACHE_MISS = 4.0  # times the cost of a row whose group is at hand
_TO_FLOAT = 3.0  # operations on a decimal, since servers convert it by way of its text
_NEIGHBOURING_ROW = 0.5  # of a random visit: a probe's rows may lie together, but its page is cold
_DENSE = 0.05  # the share of a table at which the rows that an index finds share their pages
_EAGER_SHIPMENT = 1_000  # rows
_MISPLANNED = 0.01
_HELD_ROW = 48  # bytes, in a hash table or a sort
_SPILLED_BYTE = 1e-8  # seconds to write it to a disk and read it back
_BYTES_PER_VALUE = 4  # what a protocol adds


class CostModel:
    """The default. Subclass it, and pass the class to `connect`, to price work another way."""

    def __init__(self, engines: Mapping[str, Engine], estimate: Estimator) -> None:
        self.engines = engines
        self.estimate = estimate
        self._scans: dict[Properties, float] = {}
        self._fetched_rows: dict[tuple[str, Columns], float] = {}
        self.profiles = {name: self.profile_of(engine) for name, engine in engines.items()}
        self._clusters = {name for name, engine in engines.items() if engine.takes_outside_work}

    def profile_of(self, engine: Engine) -> CostProfile:
        return engine.profile

    def operator(self, engine: str, operator: Relation, rows: float) -> float:
        """The cost of one operator that yields `rows`, without its inputs."""
        profile = self.profiles[engine]
        if isinstance(operator, Scan):
            return self.scan(operator)
        sizes = [self.estimate(input).rows for input in operator.inputs]
        if isinstance(operator, Join):
            left, right = operator.left.props.columns, operator.right.props.columns
            keyed = can_hash(operator.conditions, left, right)
            return self.join(engine, sizes[0], sizes[1], rows, keyed)
        read = sum(sizes) or rows
        scalars = operator.scalars() if isinstance(operator, Operator) else ()
        work = read * (profile.operation + _arithmetic(profile, scalars))
        match operator:
            case Aggregate():
                misses = 1 + _CACHE_MISS * min(1.0, rows / _CACHED_GROUPS)
                work += read * profile.aggregate_row * misses + rows * profile.group
                if self._clusters and (
                    engine == LOCAL or self.engines[engine].parallelizes_statements
                ):
                    return work / profile.workers + self.spill(engine, rows)
                if engine != LOCAL and not operator.partial:
                    return work  # only pieces can be computed over several connections
            case Sort() | Window():
                work += read * log2(read + 1) * profile.sort_row
                work += self.spill(engine, read) * profile.workers
            case Repeat():
                work += rows * profile.join_row
            case Limit():
                work += read * profile.sort_row * 2 if operator.order else 0.0
            case Materialize() | With():
                values = sizes[0] * len(operator.inputs[0].props.columns)
                return _LOCAL_STEP + values * profile.fetch_value * 3
        return work / profile.workers

    def join(self, engine: str, left: float, right: float, rows: float, keyed: bool) -> float:
        """A join that reads both of its inputs whole."""
        profile = self.profiles[engine]
        if keyed and profile.hash_joins:
            work = (max(left, right) + 2 * min(left, right) + rows / 2) * profile.join_row
        else:
            work = left * right * profile.operation + rows * profile.join_row
        return work / profile.workers + self.spill(engine, min(left, right))

    def spill(self, engine: str, held: float) -> float:
        """The cost of holding more rows than fit in memory. Only a cluster could avoid it."""
        if not self._clusters or (memory := self.profiles[engine].memory) is None:
            return 0.0
        return max(0.0, held * _HELD_ROW - memory) * _SPILLED_BYTE

    def unshared(self, engine: str, cost: float) -> float:
        """What an input costs on top, when a join keeps it from being shared among connections."""
        return cost * self.profiles[engine].unshared

    def guesswork(self, engine: str, left: float, right: float) -> float:
        """The expected loss when a source joins shipped rows, of which it has no statistics.

        Now and then it takes them for a few, and compares every pair.
        """
        if self.engines[engine].counts_shipped_rows:
            return 0.0
        return left * right * self.profiles[engine].operation * _MISPLANNED

    def scan(self, scan: Scan) -> float:
        """The cheaper of reading the table and using an index."""
        if (known := self._scans.get(scan.props)) is None:
            known = self._scans[scan.props] = self._scan(scan)
        return known

    def _scan(self, scan: Scan) -> float:
        table = scan.table
        profile = self.profiles[table.engine]
        width = (
            _width(scan.columns) if profile.columnar else sum(f.type.width for f in table.fields)
        )
        testing = _arithmetic(profile, scan.predicates)
        whole = table.rows * (profile.scan_row + width * profile.scan_byte + testing / 2)
        work = min([whole * table.scan_factor, *self._index_scans(scan, testing)])
        keys = sum(
            [self._key_set(table.engine, p) for p in scan.predicates if type(p) is KeyFilter]
        )
        return work / profile.workers + keys

    def _key_set(self, engine: str, filter: KeyFilter) -> float:
        return self._sending(engine, self.estimate.key_count(filter.key_set), filter.args)

    def _index_scans(self, scan: Scan, testing: float) -> Iterator[float]:
        engine, profile = self.engines[scan.table.engine], self.profiles[scan.table.engine]
        served: dict[Scalar, list[Scalar]] = {}
        for condition in scan.predicates if scan.table.engine != LOCAL else ():
            for operand in _sought(condition):
                if engine.indexed(scan.table, operand):
                    served.setdefault(operand, []).append(condition)
                    break
        whole = self.estimate.whole_table(scan) if served else None
        for operand, conditions in served.items():
            assert whole is not None
            found = self.estimate.filtered(whole, conditions).rows
            descents = min(map(self._descents, conditions))
            density = min(1.0, found / (_DENSE * whole.rows))
            visit = _row_by_index(profile, operand, 1 - density * (1 - profile.sorted_visits))
            yield descents * profile.lookup + found * (visit + testing)

    def _descents(self, condition: Scalar) -> float:
        if isinstance(condition, KeyFilter):
            return self.estimate.key_count(condition.key_set)
        return len(condition.args) - 1

    def lookups(
        self, count: float, scan: Scan, keys: Sequence[Scalar], kind: JoinKind = JoinKind.INNER
    ) -> float:
        """The cost of finding, `count` times, the rows of a scan with given values of the keys."""
        table = scan.table
        engine, profile = self.engines[table.engine], self.profiles[table.engine]
        indexed = [key for key in keys if engine.indexed(table, key)]
        if not indexed:
            return inf
        whole = self.estimate.whole_table(scan)
        best = max(indexed, key=lambda key: whole.spread(key).distinct)
        matches = whole.rows / whole.spread(best).distinct
        named = {key.field.name: key for key in keys if isinstance(key, Column) and key.field}
        for index in table.indexes:
            if len(index) > 1 and all(name in named for name in index):
                matches = min(
                    matches,
                    max(1.0, whole.rows / prod(whole.spread(named[n]).distinct for n in index)),
                )
        if kind is JoinKind.SEMI or kind is JoinKind.ANTI:  # the first row that passes will do
            matches = min(matches, whole.rows / self.estimate(scan).rows)
        visit = max(_row_by_index(profile, best), profile.lookup_row * _NEIGHBOURING_ROW)
        per_row = visit + _arithmetic(profile, scan.predicates)
        key_sets = sum(
            [self._key_set(table.engine, p) for p in scan.predicates if type(p) is KeyFilter]
        )
        return count * (profile.lookup + matches * per_row) / profile.workers + key_sets

    def driving(self, engine: str, rows: float) -> float:
        """A guess at the probes that rows will set off, before the join order is known."""
        profile = self.profiles[engine]
        return rows * (profile.lookup + profile.lookup_row) * 2 / profile.workers

    def first_rows(self, limit: Limit, scan: Scan) -> float:
        """The cost of a scan that stops early, because it needs no order or an index gives it."""
        profile = self.profiles[scan.table.engine]
        if limit.order and not self.engines[scan.table.engine].indexed(
            scan.table, limit.order[0].column
        ):
            return inf
        share = self.estimate(scan).rows / max(1.0, scan.table.rows)
        per_row = _row_by_index(profile, limit.order[0].column) if limit.order else profile.scan_row
        return profile.lookup + limit.rows_read / share * per_row

    def fetch(self, engine: str, rows: float, columns: Columns) -> float:
        """Moving rows from a source to DuckDB."""
        profile = self.profiles[engine]
        if (per_row := self._fetched_rows.get((engine, columns))) is None:
            decimals = sum([column.type.family is Family.DECIMAL for column in columns])
            values = len(columns) * profile.fetch_value + decimals * 2 * profile.decimal_operation
            senders = 1 if self.engines[engine].parallelizes_statements else profile.workers
            work = (profile.fetch_row + values) / senders
            travel = (_width(columns) + _BYTES_PER_VALUE * len(columns)) / profile.bandwidth
            per_row = self._fetched_rows[engine, columns] = max(work, travel)
        return profile.statement + profile.latency + _LOCAL_STEP + rows * per_row

    def ship(self, engine: str, rows: float, columns: Columns) -> float:
        """Moving rows from DuckDB into a source. Infinite if they cannot go."""
        too_many = rows * max(1, len(columns)) > self.profiles[engine].max_shipped_values / 2
        if (
            too_many
            or not columns
            or not all(self.engines[engine].accepts(c.type) for c in columns)
        ):
            return inf
        return self._sending(engine, rows, columns)

    def _sending(self, engine: str, rows: float, values: Columns | Sequence[Scalar]) -> float:
        profile = self.profiles[engine]
        travel = _width(values) / profile.bandwidth
        return _LOCAL_STEP + rows * (len(values) * profile.ship_value + travel)


class EagerCosts(CostModel):
    """Prefers any work in a source to moving a row, so as to push down all that may be."""

    def ship(self, engine: str, rows: float, columns: Columns) -> float:
        """Large shipped inputs have no index, so without hash joins every pair is compared."""
        hopeless = rows > _EAGER_SHIPMENT and not self.engines[engine].profile.hash_joins
        return inf if hopeless else super().ship(engine, rows, columns)

    def profile_of(self, engine: Engine) -> CostProfile:
        if engine.name == LOCAL:
            return replace(engine.profile, operation=1.0, join_row=10.0, aggregate_row=1.0)
        return replace(engine.profile, fetch_row=1.0, fetch_value=1.0, hash_joins=True)


def _width(values: Iterable[Scalar]) -> float:
    """Bytes per row. Whole numbers, so that the order of a set cannot change the sum."""
    return sum(
        [
            round(value.field.statistics.width or value.type.width)
            if type(value) is Column and value.field and value.type.family is Family.TEXT
            else value.type.width
            for value in values
        ]
    )


def _arithmetic(profile: CostProfile, scalars: Iterable[Scalar]) -> float:
    """The cost of computing scalars for one row."""
    cost = 0.0
    for scalar in scalars:
        if isinstance(scalar, Call):
            decimal = bool(scalar.args) and scalar.args[0].type.family is Family.DECIMAL
            cost += profile.decimal_operation if decimal else profile.operation
            if decimal and scalar.type is DOUBLE and type(scalar) is Call:
                cost += profile.decimal_operation * _TO_FLOAT * len(scalar.args)
            cost += _arithmetic(profile, scalar.args[:8])
    return cost


def _sought(condition: Scalar) -> Sequence[Scalar]:
    """The operands whose index could serve a condition."""
    if type(condition) is KeyFilter:
        return condition.args
    if type(condition) is Call and condition.name in _SEEKS and type(condition.args[1]) is Literal:
        return condition.args[:1]
    return ()


def _row_by_index(profile: CostProfile, key: Scalar, discount: float = 1.0) -> float:
    """Rows stored in the order of the index are nearly as cheap as a scan's."""
    clustered = key.field.statistics.correlation**2 if type(key) is Column and key.field else 0.0
    return clustered * 2 * profile.scan_row + (1 - clustered) * profile.lookup_row * discount
