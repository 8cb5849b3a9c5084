"""What names mean at one place in a query, and what binding has gathered there."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from thalweg.algebra.relations import Relation, Sort, Subquery
from thalweg.algebra.scalars import Buffer, Column, Scalar, SortKey
from thalweg.binder.catalog import Resolution
from thalweg.binder.scalars.calls import Calls
from thalweg.binder.syntax import Cte, Expression, Node, Query, folded


class Unnamed(str):
    """What plans call a select item with no alias. DuckDB is asked for its name only if needed."""

    expression: Expression

    @staticmethod
    def of(expression: Expression) -> Unnamed:
        name = Unnamed(expression.excerpt())
        name.expression = expression
        return name


@dataclass(slots=True)
class BoundQuery:
    """A bound query. Its rows have `order`, though no `Sort` has been put on `relation` yet."""

    relation: Relation
    columns: Sequence[Column]
    names: Sequence[str]
    order: tuple[SortKey, ...] = ()
    spellings: Sequence[tuple[str | Expression, int]] = ()  # of positions, for ORDER BY

    def sorted(self) -> Relation:
        return Sort(self.relation, self.order) if self.order else self.relation

    def true_names(self) -> list[str]:
        return [name.expression.sql() if type(name) is Unnamed else name for name in self.names]


def unique(names: Iterable[str]) -> list[str]:
    """Names told apart as DuckDB does it for a subquery: a, a_1, a_2."""
    counts: dict[str, int] = {}
    result = []
    for name in names:
        key = folded(name)
        if key in counts:
            while f"{key}_{counts[key]}" in counts:
                counts[key] += 1
            name = f"{name}_{counts[key]}"
        counts[folded(name)] = 1
        result.append(name)
    return result


class NamedValue(NamedTuple):
    table: str  # in lower case
    name: str
    value: Scalar


class ScopeTable(NamedTuple):
    """One table of a FROM clause."""

    alias: str  # in lower case, as are the keys of `values`
    entries: Sequence[NamedValue]
    values: dict[str, Scalar]
    qualifiers: frozenset[str] = frozenset()  # its database and schema, if it has no alias


@dataclass(slots=True)
class Scope:
    sources: Sequence[ScopeTable] = ()
    star: Sequence[NamedValue] = ()
    merged: Mapping[str, Scalar] = field(default_factory=dict)  # by USING
    padded: tuple[str, ...] = ()  # the aliases of those that an outer join fills with nulls

    @staticmethod
    def of(alias: str, names: Iterable[str], values: Iterable[Scalar]) -> Scope:
        alias = folded(alias)
        entries = [
            NamedValue(alias, name, value) for name, value in zip(names, values, strict=True)
        ]
        return Scope(
            [ScopeTable(alias, entries, {folded(e.name): e.value for e in entries})], entries
        )

    def __add__(self, other: Scope) -> Scope:
        sources, star = [*self.sources, *other.sources], [*self.star, *other.star]
        return Scope(sources, star, {**self.merged, **other.merged}, self.padded + other.padded)

    def find(self, name: str) -> Scalar | None:
        if name in self.merged:
            return self.merged[name]
        for source in self.sources:
            if name in source.values:
                return source.values[name]
        return None

    def named(self, path: Sequence[str]) -> list[ScopeTable]:
        """The tables that `orders`, `shop.orders` or `shop.public.orders` can mean."""
        found = [source for source in self.sources if source.alias == path[-1]]
        if len(path) == 1:
            return found
        found = [source for source in found if source.qualifiers.intersection(path[:-1])]
        return sorted(found, key=lambda source: -len(source.qualifiers.intersection(path)))

    def columns(self) -> frozenset[Column]:
        return frozenset(c for s in self.sources for v in s.values.values() for c in v.columns)

    def mapped(self, replacements: Mapping[Column, Scalar]) -> Scope:
        def entries(old: Sequence[NamedValue]) -> list[NamedValue]:
            return [entry._replace(value=entry.value.substitute(replacements)) for entry in old]

        def values(old: Mapping[str, Scalar]) -> dict[str, Scalar]:
            return {name: value.substitute(replacements) for name, value in old.items()}

        sources = [
            source._replace(entries=entries(source.entries), values=values(source.values))
            for source in self.sources
        ]
        return Scope(sources, entries(self.star), values(self.merged), self.padded)


class BoundFrom(NamedTuple):
    """A bound FROM clause, or part of one."""

    relation: Relation
    scope: Scope
    order: tuple[SortKey, ...] = ()

    def sorted(self) -> Relation:
        return Sort(self.relation, self.order) if self.order else self.relation


@dataclass
class Context:
    """What the whole statement shares."""

    calls: Calls
    resolution: Resolution
    parameters: Mapping[str, Any]
    names: frozenset[str]  # of the statement or view being bound
    text: str
    bind_query: Callable[[Query, Block], BoundQuery]
    ctes: dict[Cte, Callable[[bool], BoundQuery]] = field(default_factory=dict)
    shared: list[tuple[Buffer, Relation]] = field(default_factory=list)
    rowids: set[Column] = field(default_factory=set)  # of tables that store none
    references: int = 0
    depth: int = 0


class Block:
    """One SELECT. Its expressions leave here what must be computed below them."""

    def __init__(self, context: Context, parent: Block | None, scope: Scope) -> None:
        self.context = context
        self.calls = context.calls
        self.parent = parent
        self.scope = scope
        self.nested = parent is not None and parent.parent is not None  # so it may be correlated
        self.aliases: dict[str, Callable[[], Scalar]] = {}
        self.lambdas: Mapping[str, Column] = {}
        self.expansion: dict[int, Sequence[Scalar]] = {}  # of each `Columns` node, by its id
        self.keys: dict[Scalar, Column] = {}
        self.key_subqueries: dict[str, Scalar] = {}
        self.several_sets = False
        self.constant_keys: list[tuple[Node, Column]] = []  # null in some sets, so never folded
        self.clause = ""
        self.aggregates: dict[Scalar, Column] = {}
        self.occurrences: dict[Scalar, list[int]] | None = None  # of volatile calls in the items
        self.windows: dict[Scalar, Column] = {}
        self.unnests: dict[Scalar, Sequence[Column]] = {}
        self.unnested: dict[Scalar, Sequence[Column]] = {}  # below the aggregate
        self.subqueries: dict[Column, Subquery] = {}  # each waits for its left input

    def occurrence(self, call: Scalar, node: Node) -> int:
        """Two volatile windows or unnests in a select list are two, however alike they look."""
        if not call.volatile or self.occurrences is None:
            return 0
        written = self.occurrences.setdefault(call, [])
        if id(node) not in written:
            written.append(id(node))
        return written.index(id(node))

    def child(self, scope: Scope) -> Block:
        return Block(self.context, self, scope)
