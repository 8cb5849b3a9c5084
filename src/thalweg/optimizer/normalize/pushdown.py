"""Move each condition as near to the tables as it may go."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from datetime import tzinfo

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Opaque,
    Project,
    Read,
    Relation,
    Scan,
    SetKind,
    SetOperation,
    Sort,
    Subquery,
    Window,
    With,
    filtered,
    map_inputs,
    projected,
)
from thalweg.algebra.scalars import (
    Buffer,
    Column,
    Scalar,
    all_of,
    any_of,
    is_call,
)
from thalweg.algebra.windows import WindowCall
from thalweg.cancellation import checkpoint
from thalweg.optimizer.normalize.conditions import (
    implied_on,
    movable,
    simplified,
    small,
    without_null_tests,
)
from thalweg.optimizer.normalize.fallible import after_correlation, loosened, needs_loosening
from thalweg.optimizer.normalize.full_joins import on_each_side
from thalweg.optimizer.normalize.patterns import implied_text
from thalweg.optimizer.normalize.ranges import as_ranges
from thalweg.optimizer.normalize.regions import Region, in_region, narrowed
from thalweg.optimizer.normalize.samples import modelled_sample
from thalweg.optimizer.normalize.time_bounds import implied_times, with_whole_months
from thalweg.optimizer.sites import Sites
from thalweg.recursion import recursive


class Pushdown:
    """Conditions on their way down are all movable. The others stay where they were written."""

    def __init__(self, sites: Sites, zone: tzinfo) -> None:
        self._sites = sites
        self._zone = zone
        self._wanted: dict[Buffer, list[Scalar]] = {}  # what each reader keeps of a buffer

    @recursive
    def push(self, relation: Relation, conditions: Sequence[Scalar] = ()) -> Relation:
        checkpoint()
        match relation:
            case Scan():
                return self._into_scan(relation, conditions)
            case Filter():
                return self._through_filter(relation, conditions)
            case Project():
                return self._through_project(relation, conditions)
            case Join():
                return self._into_join(narrowed(relation, conditions), conditions)
            case Aggregate():
                return self._through_aggregate(relation, conditions)
            case Window():  # a condition on the PARTITION BY keys drops whole partitions
                calls = [call for call in relation.scalars() if isinstance(call, WindowCall)]
                keys = frozenset.intersection(*[_exact(call.partition) for call in calls])
                return self._through(relation, conditions, lambda c: c.columns <= keys)
            case Sort():
                return self._through(relation, conditions, lambda _: True)
            case Subquery():
                return self._through(
                    relation, conditions, lambda c: relation.column not in c.columns
                )
            case SetOperation():
                return self._into_branches(relation, conditions)
            case Opaque() if relation.sample:
                sample = modelled_sample(
                    relation.with_inputs([*map(self.push, relation.operands)]), self._sites
                )
                return filtered(sample, conditions)
            case Opaque() if relation.passed or relation.drawn:
                sources = dict(relation.passed)
                below, above = _partition(conditions, lambda c: c.columns <= sources.keys())
                renamed = [condition.substitute(sources) for condition in below]
                renamed += _on_any_origin(above, relation)
                return filtered(self._through(relation, renamed, lambda _: True), above)
            case With():  # a CTE need only hold the rows that at least one of its readers keeps
                body = self.push(relation.right, conditions)
                wanted = simplified([any_of(self._wanted.pop(relation.buffer, []))])
                return relation.with_inputs(
                    (self.push(relation.left, [*filter(small, wanted)]), body)
                )
            case Read():
                stored = dict(zip(relation.columns, relation.stored, strict=True))
                own = [c.substitute(stored) for c in conditions if c.columns <= stored.keys()]
                self._wanted.setdefault(relation.buffer, []).append(all_of(own))
        return filtered(map_inputs(relation, self.push), conditions)

    def _through(
        self, relation: Relation, conditions: Sequence[Scalar], passes: Callable[[Scalar], bool]
    ) -> Relation:
        """Send the conditions that pass on to the first input."""
        below, above = _partition(conditions, passes)
        first, *others = relation.inputs
        inputs = [self.push(first, below), *map(self.push, others)]
        return filtered(relation.with_inputs(inputs), above)

    def _through_filter(self, filter: Filter, conditions: Sequence[Scalar]) -> Relation:
        input = filter.input
        moving, fixed = _partition(simplified(filter.predicates), movable)
        if fixed and not any(condition.volatile for condition in fixed):
            if filter.props.outer:
                fixed = after_correlation(filter, moving, fixed)
            if input.props.joined > 1:
                filter = filter.replace(predicates=(*moving, *fixed))
                return Region(filter, conditions, self._sites).build(self.push)
        return filtered(self.push(input, [*moving, *conditions]), fixed)

    def _into_scan(self, scan: Scan, conditions: Sequence[Scalar]) -> Relation:
        if not conditions:
            return scan
        columns, engine = frozenset(scan.columns), scan.table.engine
        conditions = simplified(without_null_tests(c, scan.props.not_null) for c in conditions)
        ranges = [part for c in with_whole_months(conditions) for part in as_ranges(c, self._zone)]
        inside, above = _partition(
            ranges, lambda c: c.columns <= columns and self._sites.evaluates(engine, c)
        )
        inside += [w for c in above if c.columns <= columns for w in self._weakened(c, engine)]
        return filtered(scan.replace(predicates=(*scan.predicates, *inside)), above)

    def _weakened(self, condition: Scalar, engine: str) -> list[Scalar]:
        """What a source can test of a condition, so that fewer rows come to be tested in full.

        Of `(a = 1 AND soundex(b) = 'R163') OR a = 2`, a source can test `a = 1 OR a = 2`.
        """
        if self._sites.evaluates(engine, condition):
            return [condition]
        if is_call(condition, "and") or is_call(condition, "or"):
            parts = [self._weakened(arg, engine) for arg in condition.args]
            if is_call(condition, "and"):
                return [term for part in parts for term in part]
            return [any_of([*map(all_of, parts)])] if all(parts) else []
        implied = [*implied_text(condition), *implied_times(condition, str(self._zone))]
        return [term for term in implied if self._sites.evaluates(engine, term)]

    def _through_project(self, project: Project, conditions: Sequence[Scalar]) -> Relation:
        below, above = _inlined(conditions, dict(project.assignments))
        below += self._loose_copies(above, dict(project.assignments), project.input)
        input, assignments = self.push(project.input, simplified(below)), project.assignments
        if isinstance(input, Project) and (merged := _merged(assignments, input)) is not None:
            return filtered(Project(input.input, input.assignments + merged), above)
        return filtered(projected(input, assignments), above)

    def _loose_copies(
        self, stuck: Sequence[Scalar], definitions: dict[Column, Scalar], input: Relation
    ) -> list[Scalar]:
        """Copies that cannot fail, of conditions on computed columns that can.

            FROM (SELECT code::INT AS n FROM a JOIN b USING (id)) WHERE n > 5

        `n > 5` must stay above the cast, but a loose copy of it may filter `a` before the join.
        """
        if input.props.joined <= 1:
            return []
        inlined = [condition.substitute(definitions) for condition in stuck]
        return [loosened(c) for c in inlined if small(c) and needs_loosening(c, input, self._sites)]

    def _through_aggregate(self, aggregate: Aggregate, conditions: Sequence[Scalar]) -> Relation:
        """A condition on the keys drops whole groups, so it may drop their rows instead.

        `GROUP BY city HAVING city <> 'Rome'` becomes `WHERE city <> 'Rome' GROUP BY city`.
        """
        keys = _exact(column for column, _ in aggregate.keys if aggregate.sets is None)
        on_keys, above = _partition(conditions, lambda c: bool(keys) and c.columns <= keys)
        below, stuck = _inlined(on_keys, dict(aggregate.keys))
        below += self._loose_copies(stuck, dict(aggregate.keys), aggregate.input)
        implied = [weaker for condition in above for weaker in implied_on(condition, keys)]
        implied_below, _ = _inlined(implied, dict(aggregate.keys))
        input = self.push(aggregate.input, below + implied_below)
        if isinstance(input, Project) and aggregate.sets is None:
            inlined = _merged(aggregate.keys + aggregate.aggregates, input)
            # SQL reads a constant key as a position, and an aggregate of outer values as outer.
            if inlined is not None and not input.props.outer:
                count = len(aggregate.keys)
                if all(key.columns for _, key in inlined[:count]):
                    aggregate = aggregate.replace(keys=inlined[:count], aggregates=inlined[count:])
                    input = input.input
        return filtered(aggregate.with_inputs([input]), above + stuck)

    def _into_branches(self, operation: SetOperation, conditions: Sequence[Scalar]) -> Relation:
        inexact = frozenset(operation.columns) - _exact(operation.columns)
        below, above = _partition(
            conditions,
            lambda c: operation.kind is SetKind.UNION_ALL or c.columns.isdisjoint(inexact),
        )
        operands = []
        for operand, branch in zip(operation.operands, operation.branches, strict=True):
            renamed = dict(zip(operation.columns, branch, strict=True))
            operands.append(self.push(operand, [c.substitute(renamed) for c in below]))
        return filtered(operation.with_inputs(operands), above)

    def _into_join(self, join: Join, conditions: Sequence[Scalar]) -> Relation:
        if in_region(join):
            return Region(join, conditions, self._sites).build(self.push)
        left, right = join.left.props.columns, join.right.props.columns
        to_left, rest = _partition(
            conditions, lambda c: join.kind is not JoinKind.FULL and c.columns <= left
        )
        to_right, above = _partition(
            rest, lambda c: join.kind is JoinKind.INNER and c.columns <= right
        )
        if join.kind is JoinKind.FULL:
            for condition in list(above):
                if sides := on_each_side(condition, join):
                    above.remove(condition)
                    to_left.append(sides[0])
                    to_right.append(sides[1])
        inputs = self.push(join.left, to_left), self.push(join.right, to_right)
        return filtered(join.with_inputs(inputs), above)


def _on_any_origin(conditions: Sequence[Scalar], opaque: Opaque) -> list[Scalar]:
    """After `UNPIVOT (v FOR k IN (a, b))`, `v > 5` needs only the rows where `a > 5 OR b > 5`."""
    implied = []
    for output, origins in opaque.drawn:
        if own := [condition for condition in conditions if condition.columns == output.columns]:
            implied.append(any_of([all_of(own).substitute({output: each}) for each in origins]))
    return [condition for condition in implied if movable(condition) and small(condition)]


def _partition(
    conditions: Iterable[Scalar], test: Callable[[Scalar], bool]
) -> tuple[list[Scalar], list[Scalar]]:
    passed: list[Scalar] = []
    failed: list[Scalar] = []
    for condition in conditions:
        (passed if test(condition) else failed).append(condition)
    return passed, failed


def _exact(keys: Iterable[Scalar]) -> frozenset[Column]:
    """The columns whose equal values are identical, unlike a DOUBLE's 0.0 and -0.0.

    No condition on them can tell two members of a group apart.
    """
    return frozenset([k for k in keys if isinstance(k, Column) and interchangeable(k.type, k.type)])


def _inlined(
    conditions: Iterable[Scalar], definitions: dict[Column, Scalar]
) -> tuple[list[Scalar], list[Scalar]]:
    """The conditions that can be written without the defined columns, and those that cannot."""
    below, above = [], []
    for condition in conditions:
        rewritten = condition.substitute(definitions)
        if rewritten is condition or (movable(rewritten) and small(rewritten)):
            below.append(rewritten)
        else:
            above.append(condition)
    return below, above


def _merged(
    assignments: Iterable[tuple[Column, Scalar]], project: Project
) -> tuple[tuple[Column, Scalar], ...] | None:
    """The assignments over the projection's input, if its scalars may be copied into them."""
    if any(scalar.volatile for scalar in project.scalars()):
        return None
    definitions = dict(project.assignments)
    merged = tuple([(column, scalar.substitute(definitions)) for column, scalar in assignments])
    return merged if all(small(scalar) for _, scalar in merged) else None
