"""One SELECT, clause by clause."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from sqlglot import exp

from thalweg.algebra.relations import Relation, Sort, Window, filtered
from thalweg.algebra.scalars import (
    TRUE,
    Call,
    Column,
    Literal,
    Scalar,
    SortKey,
    columns_of,
    conjuncts,
)
from thalweg.binder import grouping, modifiers, opaque, stars, subqueries, tables
from thalweg.binder.expressions import bind, predicates
from thalweg.binder.from_clause import bind_from
from thalweg.binder.literals import hardened
from thalweg.binder.modifiers import Key, Projection
from thalweg.binder.scope import Block, Bound
from thalweg.binder.select_list import Item, aliases, expanded, finder
from thalweg.binder.syntax import (
    Node,
    Star,
    folded,
    node_of,
    only_clauses,
)

_CLAUSES = frozenset(
    {"expressions", "distinct", "from_", "where", "group", "having", "windows"}
    | {"qualify", "sample", "order", "limit", "offset"}
)

Order = tuple[SortKey, ...]


def bind_select(query: exp.Select, outer: Block, around: Sequence[exp.Expr] = ()) -> Bound:
    """The parentheses `around` it may sort again, by whatever its own ORDER BY could."""
    only_clauses(query, _CLAUSES)
    bound, orders = _Select(query, outer).bind([each.args.get("order") for each in around])
    if not around:
        return modifiers.limited(bound, query, outer)
    width = len(bound.columns)
    bound.columns = carried = [*bound.columns, *(key.column for keys in orders for key in keys)]
    bound = modifiers.limited(bound, query, outer)
    for parentheses, keys in zip(around, orders, strict=True):
        now = dict(zip(carried, bound.columns, strict=True))
        bound.order = tuple(key._replace(column=now[key.column]) for key in keys) or bound.order
        bound = modifiers.limited(bound, parentheses, outer)
    bound.columns = bound.columns[:width]
    return bound


class _Select:
    def __init__(self, query: exp.Select, outer: Block) -> None:
        self.clauses = clauses = query.args
        source = bind_from(query, outer)
        if clauses.get("sample"):
            source = tables.sampled(source, clauses["sample"], outer)
        self.relation, scope, self.inherited = source
        self.block = block = outer.child(scope)
        self._constant_keys: list[tuple[Node, Scalar]] = []
        for window in clauses.get("windows") or ():
            block.named_windows[window.args["text"]] = window.args["node"]
        self.aliases = {
            folded(name): partial(bind, node, block) for name, node in aliases(query.expressions)
        }

    def bind(self, later: Sequence[exp.Expr | None]) -> tuple[Bound, list[Order]]:
        block, clauses = self.block, self.clauses
        block.aliases = dict(self.aliases)
        self._filter(self._conditions("where", "where"))
        sets = self._grouping_sets()
        items = self._items(len(sets) > 1)
        block.aliases = dict(self.aliases)
        values = [item.value for item in items]
        having, qualify = (
            self._conditions("having", "having"),
            self._conditions("qualify", "select"),
        )
        find = finder(items)
        orders = [
            modifiers.order_keys(order, values, find, block)
            for order in (clauses.get("order"), *later)
        ]
        on = self._distinct_on(values, find)
        if self._groups_by_all():
            sets = grouping.all_keys(values, having, block)
        self.rewrite: subqueries.Rewrite | None = None
        if sets or block.aggregates or clauses.get("having"):
            self._aggregate(sets or [()], having)
        if block.windows:
            self._window(qualify)
        return self._finish(items, orders, on)

    # Expressions

    def _conditions(self, name: str, clause: str) -> list[Scalar]:
        self.block.clause = clause
        if not (node := self.clauses.get(name)):
            return []
        leaf = node.this
        return [
            term
            for _ in stars.repetitions(leaf, self.block)
            for term in predicates(node_of(leaf), self.block)
            if term != TRUE
        ]

    def _items(self, several_sets: bool) -> list[Item]:
        """Each item sees the aliases before it."""
        block, items = self.block, []
        block.aliases, block.clause, block.occurrences = {}, "select", {}
        for written in self.clauses["expressions"]:
            for item in expanded(written, block):
                if several_sets and type(item.value) is Literal:  # a key is null in some of them
                    item = item._replace(value=block.keys.get(hardened(item.value), item.value))
                items.append(item)
                if item.aliased:
                    block.aliases[folded(item.name)] = (
                        self.aliases[folded(item.name)]
                        if item.text and not (several_sets and item.value in block.keys.values())
                        else partial(hardened, item.value)
                    )
        block.occurrences = None
        return items

    def _distinct_on(self, values: Sequence[Scalar], find: modifiers.Find) -> list[Scalar | int]:
        on = self.clauses.get("distinct") and self.clauses["distinct"].args.get("on")
        leaves = on.expressions if on else ()
        return [
            k for leaf in leaves for k in modifiers.sort_targets(leaf, values, find, self.block)
        ]

    # Grouping

    def _groups_by_all(self) -> bool:
        if not (group := self.clauses.get("group")):
            return False
        return bool(group.args.get("all")) or any(
            type(item.args.get("node")) is Star for item in group.expressions
        )

    def _grouping_sets(self) -> list[grouping.Keys]:
        group = self.clauses.get("group")
        if not group or self._groups_by_all():
            return []
        only_clauses(group, {"expressions", "grouping_sets"})
        self.block.clause = "group"
        items = [*group.expressions, *(group.args.get("grouping_sets") or ())]
        self.block.several_sets = any(map(grouping.lists_sets, items))
        sets = grouping.grouping_sets(items, self._key)
        if self.block.unnests:
            sets = self._unnest_keys(sets)
        grouping.declare_keys(sets, self.block)
        if len(sets) > 1:
            keys = self.block.keys
            self.block.constant_keys = [(node, keys[key]) for node, key in self._constant_keys]
        return sets

    def _unnest_keys(self, sets: Sequence[grouping.Keys]) -> list[grouping.Keys]:
        """An UNNEST among the keys comes before the aggregate, and is then known by its call."""
        block = self.block
        self.relation = subqueries.attach(self.relation, list(block.subqueries), block)
        self.relation, copies = opaque.unnest_rows(
            self.relation, block.unnests, self.relation.props.columns, block.context
        )
        block.scope, self.inherited = block.scope.mapped(copies), ()
        block.unnested = {call.substitute(copies): made for call, made in block.unnests.items()}
        block.unnests = {}
        return [tuple(key.substitute(copies) for key in keys) for keys in sets]

    def _key(self, node: Node) -> Scalar:
        position = modifiers.position_of(node, {})
        if position is None or type(node) is not Literal:
            if type(key := bind(node, self.block)) is Literal:
                self._constant_keys.append((node, hardened(key)))
            return key
        written = iter(self.clauses["expressions"])
        items: list[Scalar | exp.Expr] = []
        while len(items) <= position:
            item = next(written)
            leaf = item.this if type(item) is exp.Alias else item
            single = type(leaf) is not exp.Star and not leaf.args["columns"]
            if single and type(node_of(leaf)) is not Star and not stars.is_pattern(node_of(leaf)):
                items.append(leaf)
            else:
                items += [found.value for found in expanded(item, self.block)]
        found = items[position]
        return found if isinstance(found, Scalar) else bind(node_of(found), self.block)

    # Operators

    def _attached(self, scalars: Sequence[Scalar]) -> list[Scalar]:
        """The scalars as they read above the aggregate, once their subqueries are in place."""
        scalars = list(map(self.rewrite, scalars) if self.rewrite else scalars)
        self.relation = subqueries.attach(self.relation, scalars, self.block, self.rewrite)
        return scalars

    def _filter(self, terms: Sequence[Scalar]) -> None:
        if terms:
            self.relation = filtered(subqueries.attach(self.relation, terms, self.block), terms)

    def _aggregate(self, sets: Sequence[grouping.Keys], having: Sequence[Scalar]) -> None:
        self.relation = grouping.aggregated(self.relation, sets, self.inherited, self.block)
        self.inherited, self.rewrite = (), grouping.over_keys(self.block)
        self._filter_above(having)

    def _window(self, qualify: Sequence[Scalar]) -> None:
        windows = self.block.windows
        calls = self._attached(list(windows))
        if not any(isinstance(call, Call) and call.name.endswith("OVER ()") for call in calls):
            self.inherited = ()
        input: Relation = Sort(self.relation, self.inherited) if self.inherited else self.relation
        self.relation = Window(input, tuple(zip(windows.values(), calls, strict=True)))
        self._filter_above(qualify)

    def _filter_above(self, conditions: Sequence[Scalar]) -> None:
        terms = [term for condition in self._attached(conditions) for term in conjuncts(condition)]
        self.relation = filtered(self.relation, terms)

    def _unnest(self, scalars: list[Scalar]) -> list[Scalar]:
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
    ) -> tuple[Bound, list[Order]]:
        written = [*(key for order in orders for key, _, _ in order), *on]
        extra = [key for key in written if not isinstance(key, int)]
        scalars = [*(item.value for item in items), *extra]
        scalars = self._attached(self._unnest(scalars) if self.block.unnests else scalars)
        final = dict(zip(extra, scalars[len(items) :], strict=True))
        projection = Projection(self.relation, self.block.nested)
        columns = [projection.column(s, item.name) for s, item in zip(scalars, items, strict=False)]
        sort, *later = [
            modifiers.sort_order(
                [(k if isinstance(k, int) else final[k], *way) for k, *way in order],  # type: ignore[misc]
                columns,
                projection,
            )
            for order in orders
        ]
        keys = [
            columns[k] if isinstance(k, int) else projection.column(final[k], "key") for k in on
        ]
        relation = projection.relation()
        if self.clauses.get("distinct"):
            relation = self._distinct(relation, columns, keys, sum(later, sort))
        elif not sort:
            sort = self.inherited
        spellings = [(item.text, position) for position, item in enumerate(items)]
        return Bound(relation, columns, [item.name for item in items], sort, spellings), later

    def _distinct(
        self, relation: Relation, columns: list[Column], on: list[Column], sort: Sequence[SortKey]
    ) -> Relation:
        if on or any(key.column not in columns for key in sort):
            return modifiers.first_of_each(relation, on or columns, sort or self.inherited)
        return modifiers.distinct(relation, columns)
