"""Costs, in seconds: estimated work, priced by each engine's profile and its link."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import ceil, inf, log2, prod
from typing import NamedTuple

from thalweg.algebra.equality import can_hash
from thalweg.algebra.periods import Period
from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import (
    Aggregate,
    Join,
    JoinKind,
    Limit,
    Materialize,
    Operator,
    Recursion,
    Relation,
    Repeat,
    Sample,
    Scan,
    Sort,
    Window,
    With,
)
from thalweg.algebra.runtime_filters import AnyFilter, Span, is_bounds, key_set_filters
from thalweg.algebra.scalars import (
    FALSE,
    Call,
    Column,
    Literal,
    RuntimeFilter,
    Scalar,
    SortKey,
    is_call,
)
from thalweg.algebra.tables import LOCAL, Table
from thalweg.algebra.types import DOUBLE, TIMESTAMPTZ, Family
from thalweg.engines.interface import JOINING_TRIPS, TINY_ROWS, CostProfile, Engine
from thalweg.optimizer.estimates.estimate import KeyTest
from thalweg.optimizer.estimates.estimator import Estimator
from thalweg.optimizer.estimates.range_shares import merged_count
from thalweg.optimizer.history.lessons import Lessons
from thalweg.optimizer.tuning import (
    CACHE_MISS,
    DECIMAL_TO_FLOAT,
    DENSE_SHARE,
    EAGER_SHIPMENT_ROWS,
    HELD_ROW_BYTES,
    LOCAL_STEP_SECONDS,
    MISPLANNED_SHARE,
    NEIGHBOURING_ROW,
    PERIOD_OPERATIONS,
    PRICED_RANGES,
    PROTOCOL_BYTES,
    RANGE_SECONDS,
    RECURSION_ROUNDS,
    SKIPPED_PARTITION,
    SPILLED_BYTE_SECONDS,
)

_CALENDAR = frozenset(
    {"cast", "date_trunc", "strftime", "time_bucket", "timezone", "monthname", "dayname"}
    | {"year", "quarter", "month", "week", "day", "dayofweek", "isodow", "hour", "minute"}
)
_SEEKS = frozenset({"=", "in", "<", "<=", ">", ">="})


class JoinInput(NamedTuple):
    """One input of a join in a source."""

    rows: float
    leaf_cost: float = 0.0  # its whole cost, if it is computed there and is no join itself
    is_shipped: bool = False
    most_rows: float = 0.0  # if its filters were to keep every row


class _Seek(NamedTuple):
    """A search of one index."""

    descents: float
    rows: float


class _ScanWork(NamedTuple):
    reading: float  # seconds for each row of the table
    testing: float  # seconds for each row that the predicates meet
    seeks: Mapping[Scalar, _Seek]  # by the indexed operand that is compared with constants
    key_tests: Sequence[KeyTest]
    partitions: float  # that its constants leave


class CostModel:
    """The default. Subclass it, and pass the class to `connect`, to price work another way."""

    def __init__(self, engines: Mapping[str, Engine], estimate: Estimator) -> None:
        self.engines = engines
        self.estimate = estimate
        self._scans: dict[Scan, _ScanWork] = {}
        self._indexed: dict[tuple[Table, Scalar], bool] = {}
        self._shipped_rows: dict[tuple[str, Columns], float] = {}
        self._fetched_rows: dict[tuple[str, Columns], tuple[float, float]] = {}
        self.profiles = {name: self.profile_of(engine) for name, engine in engines.items()}
        self._clusters = {name for name, engine in engines.items() if engine.takes_outside_work}

    def add_engine(self, engine: Engine) -> None:
        """Take in a source that the query does not name, since a rule offers a table of it."""
        if engine.name not in self.profiles:
            self.profiles[engine.name] = self.profile_of(engine)

    def profile_of(self, engine: Engine) -> CostProfile:
        return engine.profile

    def fit(self, lessons: Lessons) -> None:
        """Take the speeds that earlier runs have shown. Called before anything is priced."""
        self.profiles = {name: lessons.fitted(name, own) for name, own in self.profiles.items()}

    def operator(self, engine: str, operator: Relation, rows: float) -> float:
        """The cost of one operator that yields `rows`, without its inputs."""
        profile = self.profiles[engine]
        if isinstance(operator, Scan):
            return self.scan(operator)
        if isinstance(operator, Recursion):  # the first round is paid for as its input
            return (RECURSION_ROUNDS - 1) * operator.round_cost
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
                boxes = 1 + (_decimal_sums(operator) if profile.boxed_sums else 0)
                scattered = 1.0 if engine == LOCAL else 1 - _clustering(operator)
                uncached = min(1.0, rows * boxes / profile.cached_groups) * scattered
                misses = 1 + CACHE_MISS * boxes * uncached
                finds_groups = operator.keys or engine == LOCAL  # a lone total needs no search
                work += read * profile.aggregate_row * misses if finds_groups else 0.0
                work += rows * profile.group * (1 + (boxes - 1) * scattered)
                if self._clusters and (
                    engine == LOCAL or self.engines[engine].parallelizes_statements
                ):
                    return work / profile.workers + self.spill(engine, rows)
                if engine != LOCAL and not operator.partial:
                    return work  # only pieces can be computed over several connections
                if engine != LOCAL:
                    work += self._repeated_groups(engine, operator, read, rows) * profile.workers
            case Sort() | Window():
                work += read * log2(read + 1) * profile.sort_row
                work += self.spill(engine, read) * profile.workers
            case Sample(clause=clause) if not clause.is_by_chance:
                ranked = rows * log2(rows + 1) + (0.0 if clause.is_percentage else 2 * read)
                return work + ranked * profile.sort_row  # in one statement
            case Repeat():
                work += rows * profile.join_row
            case Limit():
                work += read * profile.sort_row * 2 if operator.order else 0.0
            case Materialize() | With():
                return self.buffer(sizes[0], operator.inputs[0].props.columns)
        return work / profile.workers

    def _repeated_groups(self, engine: str, partial: Aggregate, read: float, rows: float) -> float:
        """Each piece makes and sends a group again, unless the group's rows lie together."""
        if self.engines[engine].parallelizes_statements:
            return 0.0
        profile = self.profiles[engine]
        repeats = max(0.0, min(read, rows * profile.workers) - rows) * (1 - _clustering(partial))
        sending = self._fetched_row(engine, partial.props.columns, profile.workers)
        return repeats * (profile.group / profile.workers + sending)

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
        return max(0.0, held * HELD_ROW_BYTES - memory) * SPILLED_BYTE_SECONDS

    def source_join_overhead(
        self, engine: str, left: JoinInput, right: JoinInput, keyed: bool = True
    ) -> float:
        """What a join that reads both inputs whole costs in a source, beyond the join itself."""
        profile = self.profiles[engine]
        # The join keeps its leaves from being shared out, unless each statement can repeat one.
        is_shared = any(side.is_shipped and side.rows < TINY_ROWS for side in (left, right))
        overhead = 0.0 if is_shared else (left.leaf_cost + right.leaf_cost) * profile.unshared
        if (left.is_shipped or right.is_shipped) and not self.engines[engine].counts_shipped_rows:
            # Now and then the source takes the shipped rows for a few, and compares every pair.
            overhead += left.rows * right.rows * profile.operation * MISPLANNED_SHARE
        if not (keyed and profile.hash_joins):
            overhead += self.nested_loop_risk(engine, left, right)
        return overhead

    def nested_loop_risk(self, engine: str, left: JoinInput, right: JoinInput) -> float:
        """Comparing every pair multiplies the errors of two estimates, so bounds set its price.

        Where the estimates are right, both inputs are small and cost little to join in DuckDB.
        With one row on a side there is no risk, since the other is read only once.
        """
        most_left, most_right = (max(side.rows, side.most_rows) for side in (left, right))
        unforeseen = (most_left - 1) * (most_right - 1) - left.rows * right.rows
        profile = self.profiles[engine]
        return max(unforeseen, 0.0) * profile.operation / profile.workers

    def buffer(self, rows: float, columns: Columns) -> float:
        """Keeping rows in DuckDB, to be read again."""
        return LOCAL_STEP_SECONDS + self.holding(rows, columns)

    def holding(self, rows: float, columns: Columns) -> float:
        """Writing rows to DuckDB's memory, and reading them back."""
        return max(rows, 1.0) * len(columns) * self.profiles[LOCAL].fetch_value * 3

    def scan(self, scan: Scan) -> float:
        """The cheaper of reading the table and using an index."""
        return self.reduced_scan(scan, ())

    def reduced_scan(self, scan: Scan, more_keys: Sequence[KeyTest]) -> float:
        """Likewise, if the scan were to test more keys than it does."""
        if FALSE in scan.predicates:
            return 0.0
        engine, work = scan.table.engine, self._work_of(scan)
        more_keys = [part for test in more_keys for part in test.parts()]
        profile, tests = self.profiles[engine], [*work.key_tests, *more_keys]
        testing = work.testing + (len(more_keys) + sum(map(_searching, tests))) * profile.operation
        cheapest = scan.table.rows * (work.reading + testing / 2) * scan.table.scan_factor
        partitions = work.partitions
        if partitions > 1:
            sought = [(own, test.key_count) for test in tests for own, _ in test.pairs]
            partitions *= min([_unpruned(scan.table, *pair) for pair in sought], default=1.0)
            partitions = max(partitions, 1.0)
        cheapest *= partitions / scan.table.partitions / profile.workers
        cheapest = self._shared_out(engine, cheapest * (1 + profile.unshared), cheapest)
        if work.seeks or tests:
            whole, seeks = self.estimate.whole_table(scan), dict(work.seeks)
            for test in tests:
                if operand := self._first_indexed(scan, [own for own, _ in test.pairs]):
                    descents, found = seeks.get(operand, (inf, whole.rows))
                    found *= self.estimate.kept_share(whole, test)
                    seeks[operand] = _Seek(min(descents, test.key_count), max(found, 1.0))
            for operand, (descents, found) in seeks.items():
                density = min(1.0, found / (DENSE_SHARE * whole.rows))
                visit = _row_by_index(profile, operand, 1 - density * (1 - profile.sorted_visits))
                searching = descents * self._descent(scan, [operand], partitions)
                alone = searching + found * (visit + testing)
                cheapest = min(cheapest, self._shared_out(engine, alone, alone / profile.workers))
        sending = sum([self.key_set(engine, test) for test in tests])
        return cheapest + sending + (partitions - 1) * profile.partition

    def _shared_out(self, engine: str, alone: float, shared: float) -> float:
        """The time on one connection, or on several, which start later than the first."""
        if engine == LOCAL or self.engines[engine].parallelizes_statements:
            return shared
        return min(alone, shared + JOINING_TRIPS * self.profiles[engine].latency)

    def _descent(self, scan: Scan, keys: Sequence[Scalar], partitions: float) -> float:
        """Seeking one value, in the index of each of these partitions that it does not rule out."""
        lookup = self.profiles[scan.table.engine].lookup
        if partitions == 1:
            return lookup
        searched = max(partitions * prod([_unpruned(scan.table, key, 1) for key in keys]), 1.0)
        return lookup * (searched + (partitions - searched) * SKIPPED_PARTITION)

    def _partitions_left(self, scan: Scan) -> float:
        """A list of values leaves a partition for each, and a range leaves its share of them."""
        table, left = scan.table, float(scan.table.partitions)
        seeks = [condition for condition in scan.predicates if _is_seek(condition)]
        for name, _ in table.partition_keys:
            if own := [seek for seek in seeks if _field_name(seek.args[0]) == name]:
                whole = self.estimate.whole_table(scan)
                share = self.estimate.filtered(whole, own).rows / whole.rows
                values = min([len(seek.args) - 1 for seek in own])
                left *= max(share, _unpruned(table, own[0].args[0], values))
        return max(left, 1.0)

    def ordered_scan(self, scan: Scan, order: Sequence[SortKey]) -> float:
        """A scan along an index, and what its fetch loses by having only one connection."""
        engine, work, key = scan.table.engine, self._work_of(scan), order[0].column
        profile, rows = self.profiles[engine], self.estimate(scan).rows
        descents, visited = work.seeks.get(key, (1.0, scan.table.rows))
        reading = descents * profile.lookup + visited * (_row_by_index(profile, key) + work.testing)
        alone = self._fetched_row(engine, scan.props.columns, senders=1)
        shared = self._fetched_row(engine, scan.props.columns, profile.workers)
        return reading + rows * alone - self._shared_out(engine, rows * alone, rows * shared)

    def _work_of(self, scan: Scan) -> _ScanWork:
        work = self._scans.get(scan)
        if work is not None:
            return work
        table, profile = scan.table, self.profiles[scan.table.engine]
        width = (
            _width(scan.columns) if profile.columnar else sum([f.type.width for f in table.fields])
        )
        key_tests, served = [], dict[Scalar, list[Scalar]]()
        sent = () if table.engine == LOCAL else scan.predicates  # DuckDB has no index to serve them
        for condition in sent:
            if isinstance(condition, RuntimeFilter):
                key_tests.append(self.estimate.key_test(condition))
            elif _is_seek(condition) and (operand := self._first_indexed(scan, condition.args[:1])):
                served.setdefault(operand, []).append(condition)
        seeks = {
            operand: _Seek(
                descents=min([len(condition.args) - 1 for condition in conditions]),
                rows=self.estimate.filtered(self.estimate.whole_table(scan), conditions).rows,
            )
            for operand, conditions in served.items()
        }
        reading = profile.scan_row + width * profile.scan_byte
        partitions = self._partitions_left(scan) if table.partitions > 1 else 1.0
        testing = _arithmetic(profile, scan.predicates)
        work = _ScanWork(reading, testing, seeks, key_tests, partitions)
        self._scans[scan] = work
        return work

    def _first_indexed(self, scan: Scan, operands: Sequence[Scalar]) -> Scalar | None:
        return next((operand for operand in operands if self._is_indexed(scan, operand)), None)

    def _is_indexed(self, scan: Scan, operand: Scalar) -> bool:
        if type(operand) is AnyFilter:
            return all(self._first_indexed(scan, _sought(terms)) for terms in operand.branches)
        known = self._indexed.get((scan.table, operand))
        if known is None:
            known = self.engines[scan.table.engine].indexed(scan.table, operand)
            self._indexed[scan.table, operand] = known
        return known

    def key_set(self, engine: str, test: KeyTest) -> float:
        """Reading a set of keys in DuckDB, and sending it to a source."""
        if len(parts := test.parts()) > 1:
            return sum([self.key_set(engine, part) for part in parts])
        operands = [own for own, _ in test.pairs]
        if is_bounds(test.pairs[0][1]):
            return LOCAL_STEP_SECONDS + test.supplier.rows * self.profiles[LOCAL].aggregate_row
        if type(span := test.pairs[0][1]) is Span:
            sent = min(merged_count(span, test.supplier), PRICED_RANGES)
            sorting = test.key_count * log2(test.key_count + 1) * self.profiles[LOCAL].sort_row
            return LOCAL_STEP_SECONDS + sorting + sent * RANGE_SECONDS
        if type(operands[0]) is AnyFilter:
            terms = [self.estimate.test_of(f, test.supplier) for f in key_set_filters(operands)]
            return sum([self.key_set(engine, term) for term in terms])
        profile = self.profiles[engine]
        batches = ceil(test.key_count * len(operands) / max(profile.max_shipped_values, 1))
        further_trips = max(ceil(batches / profile.workers) - 1, 0)
        sending = test.key_count * self._sending(engine, operands)
        return LOCAL_STEP_SECONDS + sending + further_trips * profile.latency

    def lookups(self, count: float, probe: float, scan: Scan) -> float:
        """So many probes of a scan's index, each at the cost that `probe` gave."""
        engine, work = scan.table.engine, self._work_of(scan)
        sending = sum([self.key_set(engine, test) for test in work.key_tests])
        profile, shared = self.profiles[engine], count * probe
        probing = self._shared_out(engine, shared * profile.workers, shared)
        return probing + sending + (work.partitions - 1) * profile.partition

    def probe(self, scan: Scan, keys: Sequence[Scalar], kind: JoinKind = JoinKind.INNER) -> float:
        """Finding the rows of a scan that have given values of the keys. Infinite with no index."""
        indexed = [key for key in keys if self._is_indexed(scan, key)]
        if not indexed:
            return inf
        profile, whole = self.profiles[scan.table.engine], self.estimate.whole_table(scan)
        best = max(indexed, key=lambda key: whole.spread(key).distinct)
        matches = whole.rows / whole.spread(best).distinct
        named = {key.field.name: key for key in keys if isinstance(key, Column) and key.field}
        for index in scan.table.indexes:
            if len(index) > 1 and all(name in named for name in index):
                combinations = prod(whole.spread(named[name]).distinct for name in index)
                matches = min(matches, max(1.0, whole.rows / combinations))
        if kind is JoinKind.SEMI or kind is JoinKind.ANTI:  # the first row that passes will do
            matches = min(matches, whole.rows / self.estimate(scan).rows)
        visit = max(_row_by_index(profile, best), profile.lookup_row * NEIGHBOURING_ROW)
        work = self._work_of(scan)
        descent = self._descent(scan, keys, work.partitions)
        return (descent + matches * (visit + work.testing)) / profile.workers

    def first_rows(self, limit: Limit, scan: Scan) -> float:
        """The cost of a scan that stops early, because it needs no order or an index gives it."""
        profile, whole = self.profiles[scan.table.engine], self.estimate.whole_table(scan)
        passing = self.estimate(scan).rows
        if not limit.order:
            return profile.lookup + limit.rows_read * whole.rows / passing * profile.scan_row
        walk = self.engines[scan.table.engine].index_walk(scan, limit.order)
        if walk is None:
            return inf
        reach = self.estimate.filtered(whole, walk.sought).rows  # the entries that it may walk
        walked = min(reach, limit.rows_read * max(1.0, reach / passing))
        per_row = _row_by_index(profile, limit.order[0].column) + self._work_of(scan).testing
        cost = profile.lookup + walked * per_row
        if walk.tied_by is None:
            return cost
        ties = reach / whole.spread(walk.tied_by).distinct
        look_up = profile.statement + profile.latency if walk.looks_up_cutoff else 0.0
        return 2 * cost + ties * per_row + look_up  # one walk finds the cutoff, another the rows

    def fetch(self, engine: str, rows: float, columns: Columns) -> float:
        """Moving rows from a source to DuckDB."""
        profile = self.profiles[engine]
        if (per_row := self._fetched_rows.get((engine, columns))) is None:
            senders = 1 if self.engines[engine].parallelizes_statements else profile.workers
            per_row = self._fetched_rows[engine, columns] = (
                self._fetched_row(engine, columns, senders=1),
                self._fetched_row(engine, columns, senders),
            )
        alone, shared = per_row
        sending = self._shared_out(engine, rows * alone, rows * shared)
        return profile.statement + profile.latency + LOCAL_STEP_SECONDS + sending

    def _fetched_row(self, engine: str, columns: Columns, senders: int) -> float:
        profile = self.profiles[engine]
        decimals = sum([column.type.family is Family.DECIMAL for column in columns])
        sent = max(1, len(columns))  # a row of no columns travels as a constant
        values = sent * profile.fetch_value + decimals * 2 * profile.decimal_operation
        travel = (_width(columns) + PROTOCOL_BYTES * len(columns)) / profile.bandwidth
        return max((profile.fetch_row + values) / senders, travel)

    def ship(self, engine: str, rows: float, columns: Columns) -> float:
        """Moving rows from DuckDB into a source. Infinite if they cannot go."""
        if rows * len(columns) > self.profiles[engine].max_shipped_values / 2:
            return inf
        if (per_row := self._shipped_rows.get((engine, columns))) is None:
            accepts = self.engines[engine].accepts
            can_go = columns and all(accepts(column.type) for column in columns)
            per_row = self._sending(engine, columns) if can_go else inf
            self._shipped_rows[engine, columns] = per_row
        return LOCAL_STEP_SECONDS + rows * per_row

    def _sending(self, engine: str, values: Columns | Sequence[Scalar]) -> float:
        """The cost of one row of these values, in a statement."""
        profile = self.profiles[engine]
        return len(values) * profile.ship_value + _width(values) / profile.bandwidth


class EagerCosts(CostModel):
    """Prefers any work in a source to moving a row, so as to push down all that may be."""

    def ship(self, engine: str, rows: float, columns: Columns) -> float:
        """Large shipped inputs have no index, so without hash joins every pair is compared."""
        hopeless = rows > EAGER_SHIPMENT_ROWS and not self.engines[engine].profile.hash_joins
        return inf if hopeless else super().ship(engine, rows, columns)

    def _repeated_groups(self, engine: str, partial: Aggregate, read: float, rows: float) -> float:
        return 0.0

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
                cost += profile.decimal_operation * DECIMAL_TO_FLOAT * len(scalar.args)
            if type(scalar) is Period:
                cost += profile.operation * PERIOD_OPERATIONS
            elif profile.zone_operation and _reads_a_zone(scalar):
                cost += profile.zone_operation
            cost += _arithmetic(profile, scalar.args[:8])
    return cost


def _clustering(aggregate: Aggregate) -> float:
    """From 0 to 1, how closely the rows of each group lie together in storage."""
    fields = [key.field for _, key in aggregate.keys if type(key) is Column and key.field]
    return max([field.statistics.correlation**2 for field in fields], default=0.0)


def _decimal_sums(aggregate: Aggregate) -> int:
    """How many decimals it adds up. Calls with the same operand mostly share one total."""
    calls = [call for _, call in aggregate.aggregates if isinstance(call, Call)]
    operands = {call.args[0] for call in calls if call.name in ("sum", "avg")}
    return sum([operand.type.family is Family.DECIMAL for operand in operands])


def _searching(test: KeyTest) -> float:
    """The comparisons of a binary search among ranges."""
    return log2(min(test.key_count, PRICED_RANGES)) if type(test.pairs[0][1]) is Span else 0.0


def _sought(conditions: Sequence[Scalar]) -> list[Scalar]:
    """The operands whose index could serve one of the conditions."""
    return [
        condition.args[0]
        for condition in conditions
        if isinstance(condition, RuntimeFilter)
        or _is_seek(condition)
        or is_call(condition, "is null")
    ]


def _reads_a_zone(call: Call) -> bool:
    """Whether it turns an instant into a time on some clock."""
    return call.name in _CALENDAR and any(arg.type is TIMESTAMPTZ for arg in call.args)


def _is_seek(condition: Scalar) -> bool:
    """Whether an index on its first argument could serve it."""
    is_comparison = type(condition) is Call and condition.name in _SEEKS
    return is_comparison and type(condition.args[1]) is Literal


def _field_name(operand: Scalar) -> str:
    return operand.field.name if type(operand) is Column and operand.field else ""


def _unpruned(table: Table, operand: Scalar, values: float) -> float:
    """The share of a table's partitions in which an operand can have one of so many values."""
    return table.partitions_reached(_field_name(operand), values) / table.partitions


def _row_by_index(profile: CostProfile, key: Scalar, discount: float = 1.0) -> float:
    """Rows stored in the order of the index are nearly as cheap as a scan's."""
    clustered = key.field.statistics.correlation**2 if type(key) is Column and key.field else 0.0
    return clustered * 2 * profile.scan_row + (1 - clustered) * profile.lookup_row * discount
