"""An estimate for each operator, made once per group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod

from thalweg.algebra.parameters import reads_freely
from thalweg.algebra.properties import Columns, Properties
from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    Limit,
    Materialize,
    Opaque,
    Project,
    Read,
    Recursion,
    Relation,
    Sample,
    Scan,
    SetKind,
    SetOperation,
    Values,
    Window,
    With,
)
from thalweg.algebra.runtime_filters import AnyFilter, Span, as_pair, is_bounds, key_set_filters
from thalweg.algebra.scalars import (
    NO_COLUMNS,
    Buffer,
    Column,
    KeySet,
    KeySetFilter,
    Literal,
    RuntimeFilter,
    Scalar,
    is_call,
)
from thalweg.algebra.windows import WindowCall
from thalweg.cancellation import checkpoint
from thalweg.cascades import Group
from thalweg.engines.interface import Engine
from thalweg.optimizer.estimates.common_values import MOST_LISTED, CommonValues
from thalweg.optimizer.estimates.domains import Domains
from thalweg.optimizer.estimates.estimate import Estimate, KeyTest, Spread, overlap
from thalweg.optimizer.estimates.expectations import expect
from thalweg.optimizer.estimates.extents import narrow_extents, share_within
from thalweg.optimizer.estimates.filters import ByColumn, Samples, damped_share, is_lookup
from thalweg.optimizer.estimates.join_sizes import JoinSizes
from thalweg.optimizer.estimates.joins import joined
from thalweg.optimizer.estimates.range_shares import merged_count, range_share
from thalweg.optimizer.estimates.selectivity import compared_column, selectivity, value_test
from thalweg.optimizer.history.lessons import KnownSizes, Size
from thalweg.optimizer.join_graph.connections import Connections
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.tuning import LEAST_WORKING_ROWS, LIST_LENGTH, OPAQUE_ROWS, RECURSION_ROUNDS
from thalweg.recursion import recursive

_RANKS = ("row_number", "rank", "dense_rank")


class Estimator:
    def __init__(
        self,
        engines: Mapping[str, Engine],
        query: Relation,
        sizes: Mapping[str, Size] | None = None,
        samples: Samples | None = None,
    ) -> None:
        """`sizes` are those that earlier runs found."""
        self.known_sizes = KnownSizes(sizes) if sizes else None
        self.samples = samples or Samples(engines)
        self._engines = engines
        self._domains = Domains(query)
        self.whole_table = self._domains.whole_table
        self.key_share = self._domains.key_share
        self._estimates: dict[Properties, Estimate] = {}
        self._buffers: dict[Buffer, Estimate] = {}
        self._working_rows: dict[Columns, float] = {}  # by the marker of their recursive CTE
        self._join_sizes: dict[object, JoinSizes] = {}

    def __call__(self, relation: Relation) -> Estimate:
        estimate = self._estimates.get(relation.props)
        if estimate is None:
            estimate = self._estimate(relation)
            if self.known_sizes and (rows := self.known_sizes.rows(relation)) is not None:
                estimate = estimate.resized(rows)
            if estimate.rows > relation.props.max_rows:
                estimate = estimate.thinned(relation.props.max_rows / estimate.rows)
            if not relation.props.columns <= estimate.spreads.keys():
                unknown = dict.fromkeys(
                    relation.props.columns, Spread(estimate.rows, estimate.rows)
                )
                estimate = Estimate(estimate.rows, unknown | estimate.spreads)
            self._estimates[relation.props] = estimate
        return estimate

    def of(self, props: Properties) -> Estimate:
        """The estimate of a group that has been costed."""
        return self._estimates[props]

    def remember(self, relation: Relation, estimate: Estimate) -> None:
        self._estimates[relation.props] = estimate

    def declare(self, buffer: Buffer, contents: Estimate) -> None:
        self._buffers[buffer] = contents

    def key_count(self, key_set: KeySet) -> float:
        supplier, keys = _supplying(self._buffers[key_set.buffer], key_set.keys)
        if type(span := keys[0]) is Span:
            return merged_count(span, supplier)
        return supplier.combinations(keys)

    @recursive
    def _estimate(self, relation: Relation) -> Estimate:
        checkpoint()
        match relation:
            case Group():  # like its properties, this is derived once and holds for every member
                return self._estimate(relation.find().members[0].expression)
            case Scan():
                return self._scan(relation)
            case JoinGraph():
                return self.join_sizes(relation).whole(relation.props.columns)
            case Join():
                left, right = map(self, relation.inputs)
                kind, conditions = relation.kind, relation.conditions
                return joined(left, right, kind, conditions, relation.props.columns, self._domains)
            case Filter():
                return self._filter(relation)
            case Project():
                input = self(relation.input)
                added = {column: input.spread(scalar) for column, scalar in relation.assignments}
                return Estimate(input.rows, input.spreads | added)
            case Aggregate():
                return self._aggregate(relation)
            case Window():
                input = self(relation.input)
                ranks = {c: _ranks(call, input, self._domains) for c, call in relation.assignments}
                return Estimate(input.rows, input.spreads | {c: s for c, s in ranks.items() if s})
            case Limit():
                input = self(relation.input)
                return input.thinned(relation.rows_read / input.rows)
            case Sample(clause=clause):
                input = self(relation.input)
                share = clause.share if clause.is_percentage else clause.size / input.rows
                return input.thinned(share)
            case SetOperation():
                return self._set_operation(relation)
            case Values():
                return _values(relation)
            case Read():
                stored = self._buffers[relation.buffer]
                spreads = map(stored.spread, relation.stored)
                return Estimate(stored.rows, dict(zip(relation.columns, spreads, strict=True)))
            case Materialize() | With():
                self.declare(relation.buffer, self(relation.inputs[0]))
                return self(relation.inputs[-1])
            case Opaque() | Recursion() if isinstance(relation, Recursion) or relation.binds:
                return self._recursion(relation)
            case Opaque() if relation.depends:
                return Estimate(self._working_rows.get(relation.depends, OPAQUE_ROWS), {})
            case Opaque(rows=int(rows)):
                return Estimate(max(1.0, rows), {})
            case Opaque(label="unnest", operands=[lists]):
                passed = {c: self(lists).spread(s) for c, s in relation.passed}
                return Estimate(self(lists).rows * LIST_LENGTH, passed)
            case Opaque() if relation.passed:
                first, *_ = map(self, relation.operands)
                return Estimate(first.rows, {c: first.spread(s) for c, s in relation.passed})
            case Opaque():
                return Estimate(
                    max([self(i).rows for i in relation.inputs], default=OPAQUE_ROWS), {}
                )
        inputs = [self(input) for input in relation.inputs]
        return inputs[0]

    def working_table(self, start: Relation) -> Estimate:
        """The rows that one round of a recursion begins with."""
        return Estimate(max(self(start).rows, LEAST_WORKING_ROWS), {})

    def _recursion(self, recursion: Opaque | Recursion) -> Estimate:
        start, step = recursion.inputs
        if isinstance(recursion, Opaque):
            self._working_rows[recursion.binds] = self.working_table(start).rows
        return Estimate(self(start).rows + RECURSION_ROUNDS * self(step).rows, {})

    def _scan(self, scan: Scan) -> Estimate:
        return self.filtered(self.whole_table(scan), scan.predicates, scan)

    def _filter(self, filter: Filter) -> Estimate:
        """Conditions that a source cannot test are tried on its sample along with the scan's."""
        input = self(filter.input)
        below = filter.input
        scan = below.find().members[0].expression if isinstance(below, Group) else below
        if not isinstance(scan, Scan):
            return self.filtered(input, filter.predicates)
        table = self.whole_table(scan)
        before = self.filtered(table, scan.predicates, scan)
        after = self.filtered(table, (*scan.predicates, *filter.predicates), scan)
        if before.rows == input.rows and after.rows <= input.rows:
            return after
        return input.thinned(after.rows / before.rows)

    @reads_freely
    def filtered(
        self, input: Estimate, conditions: Sequence[Scalar], scan: Scan | None = None
    ) -> Estimate:
        """With a `scan`, the input is its whole table."""
        if not conditions:
            return input
        by_column: dict[Column | None, list[Scalar]] = {}
        key_filters = []
        for condition in conditions:
            if isinstance(condition, RuntimeFilter):
                key_filters.append(condition)
            else:
                by_column.setdefault(compared_column(condition), []).append(condition)
        shares = {column: selectivity(own, input) for column, own in by_column.items()}
        if scan is not None and shares:
            kept = self.samples.share(scan, by_column, shares)
        else:
            kept = damped_share([*shares.values()])
        expect(input, by_column, shares, kept, scan, self._engines)
        output = input.thinned(kept)
        for column, share in shares.items():
            if column is not None:
                _, domain, common, _ = input.spread(column)
                if common:
                    common = common.filtered(value_test(column, by_column[column]), share)
                _narrow(output, column, domain * share, common)
        for condition in by_column.get(None, ()):
            if is_call(condition, "is not null") and type(operand := condition.args[0]) is Column:
                _, domain, common, _ = output.spread(operand)
                _narrow(output, operand, domain, common and common.among(1.0))
        if scan is not None and shares and not is_lookup(scan, shares):
            self._note_busiest_keys(output, scan, by_column)
            narrow_extents(output, by_column)
        for key_filter in key_filters:
            output = self._key_filtered(output, key_filter)
        return output

    def _note_busiest_keys(self, filtered: Estimate, scan: Scan, by_column: ByColumn) -> None:
        """Which of them are left decides the size of the joins above."""
        keys = self._domains.busiest_keys(scan)
        # The columns joined to a key get its own conditions too.
        if keys is None or by_column.keys() == {keys.key}:
            return
        if passes := self.samples.passes(scan, by_column, keys):
            left = sum(passes.values())
            filtered.rows = max(filtered.rows, left)
            distinct, domain, _, extent = filtered.spread(keys.key)
            common = CommonValues.of_key(passes, filtered.rows)
            filtered.spreads[keys.key] = Spread(max(distinct, left), domain, common, extent)

    def _key_filtered(self, input: Estimate, filter: RuntimeFilter) -> Estimate:
        test = self.key_test(filter)
        share = self.kept_share(input, test)
        output = input.thinned(share)
        for operand, key in test.pairs:
            if type(operand) is not Column:
                continue
            _, domain, common, _ = output.spread(operand)
            if is_bounds(key):
                _narrow(output, operand, domain * share, common)
                _confine(output, operand, test.supplier.spread(key.low))
            elif type(key) is not Span:
                _narrow(output, operand, test.supplier.spread(key).distinct, common)
                _confine(output, operand, test.supplier.spread(key))
        return output

    def key_test(self, filter: RuntimeFilter) -> KeyTest:
        if isinstance(filter, KeySetFilter):
            return self.test_of(filter, self._buffers[filter.key_set.buffer])
        assert isinstance(filter, AnyFilter)
        tests = [*map(self.key_test, key_set_filters([filter]))]
        return KeyTest((as_pair(filter),), tests[0].supplier, sum([t.key_count for t in tests]))

    def test_of(self, filter: KeySetFilter, supplier: Estimate) -> KeyTest:
        """Its keys come from the `supplier`, unless their buffer is chosen already."""
        buffer, keys = filter.key_set
        rows, keys = _supplying(self._buffers.get(buffer, supplier), keys)
        return KeyTest.of([*zip(filter.args, keys, strict=True)], rows)

    def kept_share(self, input: Estimate, test: KeyTest) -> float:
        """The share of the input's rows that pass a runtime filter of any kind."""
        if len(parts := test.parts()) > 1:
            return prod([self.kept_share(input, part) for part in parts])
        operand, key = test.pairs[0]
        if is_bounds(key):
            own, keys = input.spread(operand), test.supplier.spread(key.low)
            return max(share_within(operand, own.extent, keys.extent), 1 / input.rows)
        if type(key) is Span:
            return range_share(operand, key, test.supplier, input.spread(operand).domain)
        if type(operand) is not AnyFilter:
            return self.key_share(input, test)
        branches = [[self._term_share(input, t, test) for t in ts] for ts in operand.branches]
        return 1 - prod([1 - prod(shares) for shares in branches])

    def _term_share(self, input: Estimate, term: Scalar, either: KeyTest) -> float:
        if not isinstance(term, KeySetFilter):
            return selectivity([term], input)
        return self.kept_share(input, self.test_of(term, either.supplier))

    def join_sizes(self, graph: JoinGraph) -> JoinSizes:
        """A graph has the same before and after it is filed in the memo."""
        identity = graph.props, graph.links, *[operand.props for operand in graph.operands]
        sizes = self._join_sizes.get(identity)
        if sizes is None:
            operands = [self(operand) for operand in graph.operands]
            sizes = JoinSizes(Connections(graph), operands, self._domains, self._errors_in(graph))
            self._join_sizes[identity] = sizes
        return sizes

    def _errors_in(self, graph: JoinGraph) -> dict[int, float]:
        """For each set of its operands that has been joined before: actual over estimated rows."""
        errors = {}
        for mask, rows in (self.known_sizes.joins_in(graph) if self.known_sizes else {}).items():
            part = graph.part(mask, NO_COLUMNS)
            assert isinstance(part, JoinGraph)
            sizes = JoinSizes(Connections(part), [*map(self, part.operands)], self._domains, {})
            errors[mask] = max(rows, 1.0) / sizes.whole(()).rows
        return errors

    def _aggregate(self, aggregate: Aggregate) -> Estimate:
        input = self(aggregate.input)
        keys = [key for _, key in aggregate.keys]
        sets = [range(len(keys))] if aggregate.sets is None else aggregate.sets
        rows = sum([self._domains.groups(input, [keys[i] for i in chosen]) for chosen in sets])
        spreads = {}
        for column, key in aggregate.keys:
            spread = spreads[column] = input.spread(key)
            if spread.common:
                groups_of_a_value = input.combinations([k for k in keys if k is not key])
                common = spread.common.grouped(input.rows, rows, groups_of_a_value)
                spreads[column] = spread._replace(common=common)
        return Estimate(max(1.0, rows), spreads)

    def _set_operation(self, operation: SetOperation) -> Estimate:
        operands = [self(operand) for operand in operation.operands]
        if operation.kind is not SetKind.UNION_ALL:
            operands = [operands[0].thinned(0.5)]
        spreads = {}
        for position, column in enumerate(operation.columns):
            branches = zip(operands, operation.branches, strict=False)
            each = [operand.spread(branch[position]) for operand, branch in branches]
            spreads[column] = max(each, key=lambda spread: (spread.distinct, spread.domain))
        return Estimate(sum([operand.rows for operand in operands]), spreads)


@reads_freely
def _values(values: Values) -> Estimate:
    """A short list of integers or texts is known in full, and may well name the common keys."""
    count, spreads = len(values.rows), {}
    for position, column in enumerate(values.columns if 0 < count <= MOST_LISTED else ()):
        cells = [row[position] for row in values.rows]
        known = [c.value for c in cells if type(c) is Literal and isinstance(c.value, int | str)]
        if len(known) == count:
            shares = {value: times / count for value, times in Counter(known).items()}
            spreads[column] = Spread(len(shares), len(shares), CommonValues(shares, 0.0, False))
    return Estimate(max(1.0, count), spreads)


def _ranks(call: Scalar, input: Estimate, domains: Domains) -> Spread | None:
    """The values of a window function that numbers the rows of each partition."""
    if not isinstance(call, WindowCall) or call.name not in (*_RANKS, "ntile"):
        return None
    count = input.rows / max(domains.groups(input, call.partition), 1.0)
    if call.name == "ntile":
        tiles = call.operands.arguments[0]
        if not (type(tiles) is Literal and isinstance(tiles.value, int)):
            return None
        count = min(count, tiles.value)
    count = max(count, 1.0)
    return Spread(count, count, extent=(1.0, count))


def _supplying(rows: Estimate, keys: tuple[Scalar, ...]) -> tuple[Estimate, tuple[Scalar, ...]]:
    """The rows that give a key, which `CASE WHEN fleet = 17 THEN id END` narrows, and its value."""
    key = keys[0]
    if len(keys) > 1 or not is_call(key, "case") or key.args[2:] != (Literal(None, key.type),):
        return rows, keys
    return rows.thinned(selectivity(key.args[:1], rows)), key.args[1:2]


def _confine(estimate: Estimate, column: Column, keys: Spread) -> None:
    own = estimate.spread(column)
    estimate.spreads[column] = own._replace(extent=overlap(own.extent, keys.extent))


def _narrow(estimate: Estimate, column: Column, values: float, common: CommonValues | None) -> None:
    values = max(1.0, values)
    distinct, domain, _, extent = estimate.spread(column)
    estimate.spreads[column] = Spread(min(distinct, values), min(domain, values), common, extent)
