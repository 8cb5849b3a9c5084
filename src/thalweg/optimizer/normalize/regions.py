"""Gather a run of joins into one join graph, and share its conditions out among the operands."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from thalweg.algebra.equality import equated_columns, equivalence_classes
from thalweg.algebra.properties import Columns, null_rejected
from thalweg.algebra.relations import (
    Filter,
    Join,
    JoinKind,
    Project,
    Relation,
    projected,
)
from thalweg.algebra.scalars import (
    NO_COLUMNS,
    Column,
    Recheck,
    Scalar,
    in_order,
    predicate,
)
from thalweg.algebra.tables import LOCAL
from thalweg.optimizer.join_graph.graph import INNER, JoinGraph, Link
from thalweg.optimizer.normalize.computed_keys import RegionDraft
from thalweg.optimizer.normalize.conditions import (
    implied_on,
    movable,
    plain_equalities,
    restricted_column,
    simplified,
    small,
)
from thalweg.optimizer.normalize.fallible import (
    Comparison,
    loosened,
    needs_loosening,
    with_safe_keys,
)
from thalweg.optimizer.sites import Sites
from thalweg.recursion import recursive

_OFTEN_NULL = 0.1
_NO_OWNER = -1  # of a column that no inner operand has
Push = Callable[[Relation, Sequence[Scalar]], Relation]


def in_region(join: Join) -> bool:
    return join.kind is not JoinKind.FULL and _repeatable(join.conditions) and not join.lateral


def _repeatable(conditions: Sequence[Scalar]) -> bool:
    return not any(condition.volatile for condition in conditions)


def narrowed(join: Join, conditions: Sequence[Scalar]) -> Join:
    """An outer join need not pad rows with nulls if a condition above it will drop those rows.

    `a LEFT JOIN b USING (id) WHERE b.x > 0` is an inner join, since a padded `b.x` is null.
    """
    if join.kind is not JoinKind.LEFT and join.kind is not JoinKind.FULL:
        return join
    rejected = null_rejected(conditions)
    pads_right = rejected.isdisjoint(join.right.props.columns)
    pads_left = join.kind is JoinKind.FULL and rejected.isdisjoint(join.left.props.columns)
    if pads_left and pads_right:
        return join
    if pads_left:
        return Join(join.right, join.left, JoinKind.LEFT, join.conditions)
    return join.replace(kind=JoinKind.LEFT if pads_right else JoinKind.INNER)


class Region:
    """The joins, filters and projections that can be taken in any order."""

    def __init__(self, root: Join | Filter, conditions: Sequence[Scalar], sites: Sites) -> None:
        self._root, self._sites = root, sites
        self._operands: list[Relation] = []
        self._links: list[Link] = []
        self._conditions = list(conditions)
        self._fallible: list[Scalar] = []  # in the order in which the query applies them
        self._computed: dict[Column, Scalar] = {}
        self._gather(root)
        draft = RegionDraft(self._operands, self._links, self._conditions)
        draft.compute_bounds()
        self._last = self._defer_fallible(draft)
        self._owners = {column: i for i, columns in self._inner() for column in columns}

    @recursive
    def _gather(self, relation: Relation) -> None:
        is_root = relation is self._root
        if isinstance(relation, Join):
            relation = narrowed(relation, [*self._conditions, *self._fallible])
        match relation:
            case Join(kind=JoinKind.INNER) if in_region(relation):
                self._require(relation.conditions)
                self._gather(relation.left)
                self._gather(relation.right)
            case Join() if in_region(relation):
                self._attach(relation, is_root)
            case Filter() if all(map(movable, relation.predicates)) or (
                _repeatable(relation.predicates) and relation.input.props.joined > 1
            ):
                self._require(relation.predicates)
                self._gather(relation.input)
            case Project() if self._liftable(relation):
                self._define(dict(relation.assignments))
                self._gather(relation.input)
            case _:
                self._add(relation, INNER)

    def _require(self, conditions: Sequence[Scalar]) -> None:
        terms = simplified(conditions)
        self._conditions += [term for term in terms if not term.fallible]
        self._fallible[:0] = [term for term in terms if term.fallible]

    def _attach(self, join: Join, is_root: bool) -> None:
        """Add a left, semi or anti join.

        If its conditions can fail, reordering could show them more rows. So it is then a region by
        itself.
        """
        safe = join if all(map(movable, join.conditions)) else with_safe_keys(join)
        if all(map(movable, safe.conditions)):
            self._gather(safe.left)
        elif is_root:
            self._add(safe.left, INNER)
        else:
            return self._add(join, INNER)
        conditions = [condition.substitute(self._computed) for condition in safe.conditions]
        return self._add(safe.right, Link(safe.kind, tuple(simplified(conditions))))

    def _add(self, operand: Relation, link: Link) -> None:
        self._operands.append(operand)
        self._links.append(link)

    def _liftable(self, project: Project) -> bool:
        definitions = dict(project.assignments)
        users = [*self._computed.values(), *self._conditions, *self._fallible]
        return all(movable(s) and small(s) for s in definitions.values()) and all(
            user.columns.isdisjoint(definitions) or small(user.substitute(definitions))
            for user in users
        )

    def _define(self, definitions: dict[Column, Scalar]) -> None:
        """Compute these columns above the joins, and spell them out in the conditions."""
        self._conditions = simplified(c.substitute(definitions) for c in self._conditions)
        self._fallible = [c.substitute(definitions) for c in self._fallible]
        self._computed = {c: s.substitute(definitions) for c, s in self._computed.items()}
        self._computed |= definitions

    def _defer_fallible(self, draft: RegionDraft) -> list[Scalar]:
        """Make keys or loose copies of the conditions that can fail, and return what is left."""
        keys, others = [], []
        for condition in self._fallible:
            if draft.can_wait(condition):
                others.append(condition)
            elif (comparison := Comparison.of(condition)) is None or not draft.join_by(comparison):
                keys.append(condition)  # left for DuckDB to join by
        loose = [c for c in others if needs_loosening(c, self._root, self._sites)]
        self._conditions += map(loosened, loose)
        return [*keys, *(Recheck.of(c) if c in loose else c for c in others)]

    def build(self, push: Push) -> Relation:
        if len(self._operands) == 1:
            joined = push(self._operands[0], simplified(self._conditions))
        else:
            joined = self._graph(push)
        for _, conditions in groupby(self._last, lambda c: type(c) is Recheck):
            joined = Filter(joined, tuple(conditions))
        return projected(joined, [*self._computed.items()])

    def _graph(self, push: Push) -> JoinGraph:
        own: list[list[Scalar]] = [[] for _ in self._operands]
        present = [self._operands[position].props.not_null for position, _ in self._inner()]
        not_null = NO_COLUMNS.union(*present)
        shared = self._share_out(plain_equalities(simplified(self._conditions), not_null), own)
        classes = equivalence_classes(shared)
        self._infer(shared, classes, own)
        links = [self._narrow_link(i, own[i], not_null) for i in range(len(own))]
        spanning = self._spanning(classes, own)
        self._skip_nulls(spanning, links, own)
        operands = [push(operand, own[i]) for i, operand in enumerate(self._operands)]
        inner = self._owners.keys()
        predicates = [c for c in shared if not (c.columns <= inner and equated_columns(c))]
        return JoinGraph(tuple(operands), tuple(links), spanning, tuple(predicates))

    def _inner(self) -> Iterator[tuple[int, frozenset[Column]]]:
        for position, link in enumerate(self._links):
            if link.kind is JoinKind.INNER:
                yield position, self._operands[position].props.columns

    def _share_out(self, conditions: list[Scalar], own: list[list[Scalar]]) -> list[Scalar]:
        """Give each inner operand the conditions on it alone, and return the others."""
        shared = []
        for condition in conditions:
            owners = {self._owners.get(column, _NO_OWNER) for column in condition.columns}
            if not owners:
                for position, _ in self._inner():
                    own[position].append(condition)
            elif len(owners) == 1 and _NO_OWNER not in owners:
                own[owners.pop()].append(condition)
            else:
                shared.append(condition)
                for position in owners - {_NO_OWNER}:
                    own[position] += implied_on(condition, self._operands[position].props.columns)
        return shared

    def _infer(
        self, shared: list[Scalar], classes: dict[Column, list[Column]], own: list[list[Scalar]]
    ) -> None:
        """What restricts a column restricts those that it is joined to.

        `a JOIN b ON a.id = b.id WHERE a.id < 100` implies `b.id < 100`. So does a left join.
        """
        restrictions = [
            (column, c) for known in own for c in known if (column := restricted_column(c))
        ]
        for column, condition in restrictions:
            equal = classes.get(column, [column])
            for position, link in enumerate(self._links):
                reached = list(equal) if link.kind is JoinKind.INNER else []
                for first, second in filter(None, map(equated_columns, link.conditions)):
                    if first in equal:
                        reached.append(second)
                    elif second in equal:
                        reached.append(first)
                columns = self._operands[position].props.columns
                own[position] += [
                    condition.substitute({column: other})
                    for other in reached
                    if other is not column and other in columns
                ]

    def _narrow_link(self, position: int, own: list[Scalar], not_null: Columns) -> Link:
        """Move into an operand the join's conditions on it alone. Rows that fail them never match.

        In `a LEFT JOIN b ON a.id = b.id AND b.x > 0`, `b.x > 0` filters `b` before the join.
        """
        link, columns = self._links[position], self._operands[position].props.columns
        own += [condition for condition in link.conditions if condition.columns <= columns]
        spanning = [condition for condition in link.conditions if not condition.columns <= columns]
        not_null |= self._operands[position].props.not_null
        return Link(link.kind, tuple(plain_equalities(spanning, not_null)))

    def _skip_nulls(
        self, classes: Sequence[Sequence[Column]], links: Sequence[Link], own: list[list[Scalar]]
    ) -> None:
        """A null key matches nothing. Add IS NOT NULL where a source would send many such rows."""
        keys = [(self._owners[column], column) for equal in classes for column in equal]
        for position, link in enumerate(links):
            columns = self._operands[position].props.columns
            keys += [(position, c) for c in in_order(null_rejected(link.conditions) & columns)]
        for position, key in keys:
            is_often_null = key.field and key.field.statistics.null_fraction > _OFTEN_NULL
            if is_often_null and LOCAL not in self._sites.locate(self._operands[position]).engines:
                own[position].append(predicate("is not null", key))

    def _spanning(
        self, classes: dict[Column, list[Column]], own: list[list[Scalar]]
    ) -> tuple[tuple[Column, ...], ...]:
        """The classes of equal columns, each with one column per operand.

        For `a.x = b.id AND a.y = b.id`, the class is `(a.x, b.id)`, and `a` gets `a.x = a.y`.
        """
        spanning = []
        for equal in {id(equal): equal for equal in classes.values()}.values():
            members = []
            for position, columns in self._inner():
                if mine := [column for column in equal if column in columns]:
                    members.append(mine[0])
                    own[position] += [predicate("=", mine[0], other) for other in mine[1:]]
            if len(members) > 1:
                spanning.append(tuple(members))
        return tuple(spanning)
