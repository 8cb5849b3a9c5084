"""One SELECT, clause by clause."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from thalweg.algebra.relations import Relation, Sort, Window, filtered
from thalweg.algebra.scalars import (
    TRUE,
    Column,
    Literal,
    Scalar,
    SortKey,
    columns_of,
    conjuncts,
)
from thalweg.algebra.windows import WindowCall
from thalweg.binder.expressions import stars
from thalweg.binder.expressions.expression import bind, predicates
from thalweg.binder.operators import opaque, random_rows, subqueries
from thalweg.binder.operators.projection import Projection
from thalweg.binder.queries import grouping, modifiers
from thalweg.binder.queries.modifiers import Key
from thalweg.binder.queries.select_list import Item, aliases, expanded, finder, is_single
from thalweg.binder.scalars.literals import with_fixed_type
from thalweg.binder.scope import Block, BoundQuery
from thalweg.binder.syntax import Expression, Modifiers, Node, Select, SelectItem, folded
from thalweg.binder.tables import sources
from thalweg.binder.tables.from_clause import bind_from

Order = tuple[SortKey, ...]


def bind_select(query: Select, outer: Block) -> BoundQuery:
    """An ORDER BY after parentheses may sort by whatever the query's own could:

    (SELECT a FROM t ORDER BY b LIMIT 9) ORDER BY c
    """
    own, *around = query.modifiers or [Modifiers()]
    bound, orders = _Select(query, outer).bind([own, *around])
    if not around:
        return modifiers.limited(bound, own, outer)
    width = len(bound.columns)
    bound.columns = carried = [*bound.columns, *(key.column for keys in orders for key in keys)]
    bound = modifiers.limited(bound, own, outer)
    for later, keys in zip(around, orders, strict=True):
        now = dict(zip(carried, bound.columns, strict=True))
        bound.order = tuple(key._replace(column=now[key.column]) for key in keys) or bound.order
        bound = modifiers.limited(bound, later, outer)
    bound.columns = bound.columns[:width]
    return bound


class _Select:
    def __init__(self, query: Select, outer: Block) -> None:
        self.query = query
        source = bind_from(query.source, outer)
        if query.sample:
            source = sources.sampled(source, query.sample, outer)
        self.relation, scope, self.inherited = source
        self.block = block = outer.child(scope)
        self._constant_keys: list[tuple[Node, Scalar]] = []
        self.aliases = {
            folded(name): partial(bind, node, block) for name, node in aliases(query.items)
        }

    def bind(self, rounds: Sequence[Modifiers]) -> tuple[BoundQuery, list[Order]]:
        """The query in the order of the first round, and the keys of each later one."""
        block, query = self.block, self.query
        block.aliases = dict(self.aliases)
        self._filter(self._conditions(query.where, "where"))
        sets = self._grouping_sets()
        items = self._items(len(sets) > 1)
        block.aliases = dict(self.aliases)
        values = [item.value for item in items]
        having = self._conditions(query.having, "having")
        qualify = self._conditions(query.qualify, "select")
        find = finder(items)
        orders = [modifiers.order_keys(each.order, values, find, block) for each in rounds]
        on = [
            target
            for key in query.distinct_on
            for target in modifiers.sort_targets(key, values, find, block)
        ]
        if query.groups_by_all:
            sets = grouping.all_keys(values, having, block)
        self.rewrite: subqueries.Rewrite | None = None
        if sets or block.aggregates or query.having:
            self._aggregate(sets or [()], having)
        if block.windows:
            self._window(qualify)
        return self._finish(items, orders, on)

    # Expressions

    def _conditions(self, condition: Expression | None, clause: str) -> list[Scalar]:
        self.block.clause = clause
        if condition is None:
            return []
        return [
            term
            for _ in stars.repetitions(condition, self.block)
            for term in predicates(condition.node, self.block)
            if term != TRUE
        ]

    def _items(self, several_sets: bool) -> list[Item]:
        """Each item sees the aliases before it."""
        block, items = self.block, []
        block.aliases, block.clause, block.occurrences = {}, "select", {}
        for written in self.query.items:
            for item in expanded(written, block):
                if several_sets and type(item.value) is Literal:  # a key is null in some of them
                    item = item._replace(
                        value=block.keys.get(with_fixed_type(item.value), item.value)
                    )
                items.append(item)
                if item.aliased:
                    block.aliases[folded(item.name)] = (
                        self.aliases[folded(item.name)]
                        if item.expression
                        and not (several_sets and item.value in block.keys.values())
                        else partial(with_fixed_type, item.value)
                    )
        block.occurrences = None
        return items

    # Grouping

    def _grouping_sets(self) -> list[grouping.Keys]:
        """The largest come first. A plain GROUP BY is one set."""
        block, query = self.block, self.query
        if not query.group_sets:
            return []
        block.clause = "group"
        block.several_sets = len(query.group_sets) > 1
        keys = [with_fixed_type(self._key(node)) for node in query.group_keys]
        if block.unnests:
            keys = self._unnest_keys(keys)
        grouping.declare_keys(keys, block)
        if block.several_sets:
            block.constant_keys = [(node, block.keys[key]) for node, key in self._constant_keys]
        sets = sorted(query.group_sets, key=len, reverse=True)
        return [tuple(keys[position] for position in positions) for positions in sets]

    def _unnest_keys(self, keys: Sequence[Scalar]) -> list[Scalar]:
        """An UNNEST among the keys comes before the aggregate, and is then known by its call."""
        block = self.block
        self.relation = subqueries.attach(self.relation, list(block.subqueries), block)
        self.relation, copies = opaque.unnest_rows(
            self.relation, block.unnests, self.relation.props.columns, block.context
        )
        block.scope, self.inherited = block.scope.mapped(copies), ()
        block.unnested = {call.substitute(copies): made for call, made in block.unnests.items()}
        block.unnests = {}
        return [key.substitute(copies) for key in keys]

    def _key(self, node: Node) -> Scalar:
        position = modifiers.position_of(node, {})
        if position is None or type(node) is not Literal:
            if type(key := bind(node, self.block)) is Literal:
                self._constant_keys.append((node, with_fixed_type(key)))
            return key
        return self._item_at(position)

    def _item_at(self, position: int) -> Scalar:
        """What `GROUP BY 2` means. The other items are not bound yet, since they may aggregate."""
        written = iter(self.query.items)
        items: list[Scalar | SelectItem] = []
        while len(items) <= position:
            item = next(written)
            items += [item] if is_single(item) else [i.value for i in expanded(item, self.block)]
        found = items[position]
        return found if isinstance(found, Scalar) else bind(found.expression.node, self.block)

    # Operators

    def _attached(self, scalars: Sequence[Scalar]) -> list[Scalar]:
        """The scalars as they read above the aggregate, once their subqueries are in place."""
        scalars = list(map(self.rewrite, scalars) if self.rewrite else scalars)
        self.relation = subqueries.attach(self.relation, scalars, self.block, self.rewrite)
        return scalars

    def _filter(self, terms: Sequence[Scalar]) -> None:
        chance = random_rows.chance_among(terms, self.relation)
        if terms := [term for term in terms if term is not chance]:
            self.relation = filtered(subqueries.attach(self.relation, terms, self.block), terms)
        if chance is not None:
            self.relation = random_rows.kept_by_chance(self.relation, chance, self.block.context)

    def _aggregate(self, sets: Sequence[grouping.Keys], having: Sequence[Scalar]) -> None:
        self.relation = grouping.aggregated(self.relation, sets, self.inherited, self.block)
        self.inherited, self.rewrite = (), grouping.over_keys(self.block)
        self._filter_above(having)

    def _window(self, qualify: Sequence[Scalar]) -> None:
        windows = self.block.windows
        calls = self._attached(list(windows))
        if not any(map(_follows_input_order, calls)):
            self.inherited = ()
        input: Relation = Sort(self.relation, self.inherited) if self.inherited else self.relation
        self.relation = Window(input, tuple(zip(windows.values(), calls, strict=True)))
        self._filter_above(qualify)

    def _filter_above(self, conditions: Sequence[Scalar]) -> None:
        terms = [term for condition in self._attached(conditions) for term in conjuncts(condition)]
        self.relation = filtered(self.relation, terms)

    def _unnest(self, scalars: list[Scalar]) -> list[Scalar]:
        """Repeats each row for the items of its lists, as in `SELECT id, unnest(tags) FROM t`.

        A subquery that reads no unnested item is computed first, once for the row.
        """
        block = self.block
        unnests = dict(zip(self._attached([*block.unnests]), block.unnests.values(), strict=True))
        scalars = list(map(self.rewrite, scalars) if self.rewrite else scalars)
        made = {column for columns in unnests.values() for column in columns}
        early = [c for c in block.subqueries if made.isdisjoint(subqueries.reads([c], block))]
        self.relation = subqueries.attach(self.relation, early, block, self.rewrite)
        needed = subqueries.reads(columns_of(scalars), block)
        # Sorting afterwards would shuffle the items of each list.
        rows = Sort(self.relation, self.inherited) if self.inherited else self.relation
        self.relation, copies = opaque.unnest_rows(rows, unnests, needed, block.context)
        self.inherited = ()
        before = self.rewrite or (lambda scalar: scalar)
        self.rewrite = lambda scalar: before(scalar).substitute(copies)
        return scalars

    def _finish(
        self, items: Sequence[Item], orders: Sequence[list[Key]], on: list[Scalar | int]
    ) -> tuple[BoundQuery, list[Order]]:
        """Computes the items, and the keys of ORDER BY and DISTINCT ON that are not among them."""
        written = [*(key for order in orders for key, _, _ in order), *on]
        extra = [key for key in written if not isinstance(key, int)]
        scalars = [*(item.value for item in items), *extra]
        scalars = self._attached(self._unnest(scalars) if self.block.unnests else scalars)
        final = dict(zip(extra, scalars[len(items) :], strict=True))
        projection = Projection(self.relation, self.block.nested)
        columns = [projection.column(s, item.name) for s, item in zip(scalars, items, strict=False)]

        def sort_order(order: Sequence[Key]) -> Order:
            keys = [k if isinstance(k.key, int) else k._replace(key=final[k.key]) for k in order]
            return modifiers.sort_order(keys, columns, projection)

        sort, *later = [sort_order(order) for order in orders]
        keys = [
            columns[k] if isinstance(k, int) else projection.column(final[k], "key") for k in on
        ]
        relation = projection.relation()
        if self.query.distinct:
            every_key = [key for order in (sort, *later) for key in order]
            relation = self._distinct(relation, columns, keys, every_key)
        elif not sort:
            sort = self.inherited
        spellings = [(item.expression, at) for at, item in enumerate(items) if item.expression]
        return BoundQuery(relation, columns, [item.name for item in items], sort, spellings), later

    def _distinct(
        self, relation: Relation, columns: list[Column], on: list[Column], sort: Sequence[SortKey]
    ) -> Relation:
        """`SELECT DISTINCT a ... ORDER BY b` keeps the first `b` of each `a`."""
        if on or any(key.column not in columns for key in sort):
            return modifiers.first_of_each(relation, on or columns, sort or self.inherited)
        return modifiers.distinct(relation, columns)


def _follows_input_order(call: Scalar) -> bool:
    """As in `SELECT row_number() OVER () FROM (... ORDER BY x)`."""
    return isinstance(call, WindowCall) and not call.partition and not call.spec.order
