"""Constructs that only DuckDB understands. Their inputs stay relations like any other."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from thalweg.algebra.relations import (
    Opaque,
    Relation,
)
from thalweg.algebra.scalars import Column, Scalar, Verbatim, columns_of, in_order, is_call
from thalweg.algebra.spelling import quote
from thalweg.binder.scalars.oracle import Heading, Oracle, nulls, outer_name
from thalweg.binder.scalars.templates import Holes
from thalweg.binder.scope import Block, BoundQuery, Context
from thalweg.errors import QueryError

UNNESTED = "unnest(…)"
"""The name of an UNNEST's column, unless that is a struct's field."""

SERIES = ("range", "generate_series")
_MOST_COUNTED = 20_000


@dataclass
class OpaqueBuilder:
    """Writes the SQL of one opaque operator."""

    context: Context
    operands: list[Relation] = field(default_factory=list)
    arguments: list[tuple[tuple[str, Column], ...]] = field(default_factory=list)
    names: dict[Column, str] = field(default_factory=dict)
    holes: Holes = field(default_factory=Holes)
    volatile: bool = False
    carried: list[tuple[Column, Column]] = field(default_factory=list)
    passed: list[tuple[Column, Column]] = field(default_factory=list)
    rows: int | None = None

    def operand(self, relation: Relation, named: Iterable[tuple[str, Column]]) -> str:
        """A parenthesized query. All operands come before any scalar."""
        self.operands.append(relation)
        self.arguments.append(tuple(named))
        self.holes = Holes(len(self.operands))
        return Holes.mark(len(self.operands) - 1)

    def numbered(self, relation: Relation, columns: Iterable[Column]) -> str:
        """An operand whose columns the scalars may read."""
        named = [(f"#{len(self.names) + i}_", column) for i, column in enumerate(columns)]
        self.names |= {column: quote(name) for name, column in named}
        return self.operand(relation, named)

    def scalar(self, scalar: Scalar) -> str:
        self.volatile |= scalar.volatile
        return self.holes.around(scalar, self.names)

    def describe(self, sql: str) -> Heading:
        operands = [nulls((name, c.type) for name, c in named) for named in self.arguments]
        outer = in_order(columns_of(self.holes.args))
        references = [quote(outer_name(c)) for c in self.holes.args if isinstance(c, Column)]
        sql = Holes.template(sql).format(*operands, *references)
        oracle = self.context.calls.oracle
        if outer:  # either way it may read files, whose columns can change
            return oracle.ask_each_run(Oracle.describe_over, sql, outer)
        return oracle.ask_each_run(Oracle.describe, sql)

    def count(self, sql: str) -> None:
        """Note how many rows a series has, such as a calendar's days, if it is constant."""
        if not (self.holes.args or self.volatile):
            rows = f"FROM ({Holes.template(sql).format()}) LIMIT {_MOST_COUNTED}"
            with suppress(QueryError):
                [(self.rows,)] = self.context.calls.oracle.rows(f"SELECT count(*) FROM ({rows})")

    def build(self, label: str, sql: str, columns: Sequence[Column]) -> Opaque:
        return Opaque(
            tuple(self.operands),
            label,
            Holes.template(sql),
            tuple(columns),
            tuple(self.arguments),
            tuple(self.holes.args),
            volatile=self.volatile,
            carried=tuple(self.carried),
            passed=tuple(self.passed),
            rows=self.rows,
        )

    def bound(self, label: str, sql: str) -> BoundQuery:
        """The operator, with the columns that DuckDB says it has."""
        columns = [Column(name, type) for name, type in self.describe(sql)]
        return BoundQuery(self.build(label, sql, columns), columns, [c.name for c in columns])

    def carry(self, copies: Mapping[Column, Column], read: Container[Column] = ()) -> None:
        """Lets the copies that nothing needs be pruned, but for those that the SQL has `read`."""
        self.carried += [(new, old) for old, new in copies.items() if old not in read]

    def copies(self, columns: Iterable[Column], passed: bool = False) -> dict[Column, Column]:
        """Outputs that repeat an operand's columns."""
        copies = {column: Column(column.name, column.type) for column in columns}
        self.passed += [(new, old) for old, new in copies.items() if passed]
        return copies


def unnesting_list(items: Scalar, block: Block) -> BoundQuery:
    builder = OpaqueBuilder(block.context)
    return builder.bound("unnest", f"SELECT unnest({builder.scalar(items)}) AS item")


def unnested(call: Verbatim, block: Block) -> Sequence[Column]:
    """The columns of an UNNEST in the select list: one, or the fields of a struct."""
    if known := block.unnested.get(call) or block.unnests.get(call):
        return known
    builder = OpaqueBuilder(block.context)
    heading = builder.describe(f"SELECT {builder.scalar(call)}")
    columns = [
        Column(UNNESTED if name.startswith(("unnest(", "unlist(")) else name, type)
        for name, type in heading
    ]
    return block.unnests.setdefault(call, columns)


def unnest_rows(
    relation: Relation,
    unnests: Mapping[Scalar, Sequence[Column]],
    needed: frozenset[Column],
    context: Context,
) -> tuple[Relation, dict[Column, Column]]:
    """The relation with its lists unnested side by side, and the new ids of needed columns."""
    builder, own = OpaqueBuilder(context), relation.props.columns
    read = needed | columns_of(unnests)
    source = builder.numbered(relation, in_order(read & own))
    copies = builder.copies(in_order(needed & own), passed=True)
    builder.carry(copies, columns_of(unnests))
    items = [builder.names[c] for c in copies] + [builder.scalar(call) for call in unnests]
    lists = [call.args[0] for call in unnests]
    if not own and relation.props.max_rows <= 1 and all(map(_is_short_series, lists)):
        builder.count(f"SELECT {', '.join(items)}")
    columns = [*copies.values(), *(column for made in unnests.values() for column in made)]
    return builder.build("unnest", f"SELECT {', '.join(items)} FROM {source}", columns), copies


def _is_short_series(items: Scalar) -> bool:
    """A list is made whole, so only one of times is sure enough to be short."""
    return any(is_call(items, name) for name in SERIES) and items.type.name.startswith("TIMESTAMP")
