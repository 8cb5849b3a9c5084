"""The syntax of a query, as the binder reads it. `parsing` makes it from DuckDB's own tree."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from thalweg.algebra.samples import SampleClause
from thalweg.algebra.scalars import Literal
from thalweg.algebra.spelling import quote
from thalweg.algebra.windows import Frame

K = TypeVar("K")

Spelling = Callable[[], str]
"""Gives some SQL. It is put off because it costs a call of DuckDB, and is seldom needed."""

Span = tuple[int, int]
"""The start and end of a part of a statement's text."""

# Expressions


@dataclass(slots=True)
class Name:
    parts: tuple[str, ...]


@dataclass(slots=True)
class Parameter:
    key: str  # a lower-case name, or a position counted from 1


@dataclass(slots=True)
class Position:
    """`#2`: the second column of the FROM clause."""

    number: int


@dataclass(slots=True)
class Operation:
    """An operator under its name in the algebra, or `between`, `simple case`, `member`, `= any`."""

    name: str
    args: Sequence[Node]


@dataclass(slots=True)
class Cast:
    operand: Node
    type: str
    name: str = "cast"


@dataclass(slots=True)
class Form:
    """Syntax that only DuckDB need understand, as a `str.format` template."""

    template: str
    args: Sequence[Node] = ()


@dataclass(slots=True)
class Lambda:
    parameters: Sequence[str]
    body: Node


@dataclass(slots=True)
class Named:
    """An argument `name := value`."""

    name: str
    value: Node


class Ordering(NamedTuple, Generic[K]):
    key: K
    descending: bool = False
    nulls_first: bool = False


@dataclass(slots=True)
class Over:
    partition: Sequence[Node]
    order: Sequence[Ordering[Node]]
    frame: Frame
    offsets: Sequence[Node]  # of the frame's start and end, for each that has one
    ignore_nulls: bool


@dataclass(slots=True)
class Function:
    name: str
    args: Sequence[Node]
    qualifier: tuple[str, ...] = ()  # a schema, or the column of `column.function()`
    distinct: bool = False
    order: Sequence[Ordering[Node]] = ()
    filter: Node | None = None
    export_state: bool = False
    over: Over | None = None

    def quoted(self, name: str) -> str:
        """One of its names, in its schema."""
        return ".".join(map(quote, (*self.qualifier, name)))


@dataclass(slots=True)
class Nested:
    """A subquery: `scalar`, `exists`, or `any` with an operand."""

    kind: str
    query: Query
    sql: Spelling
    operand: Node | None = None
    comparison: str = "="


@dataclass(slots=True)
class Star:
    qualifier: tuple[str, ...] = ()
    exclude: list[tuple[str, ...]] = field(default_factory=list)
    replace: dict[str, tuple[str, Node]] = field(default_factory=dict)
    rename: dict[tuple[str, ...], str] = field(default_factory=dict)


@dataclass(slots=True)
class Columns:
    """`COLUMNS(...)`, which repeats the expression around it, or is unpacked in place."""

    selector: Node
    unpacked: bool = False
    inner: Sequence[Columns] = ()  # for UNPACK, whose selector is an expression over these
    stars: Sequence[Star] = ()  # in the selector, where each is a list of names


Node = (
    Literal
    | Name
    | Parameter
    | Position
    | Operation
    | Cast
    | Form
    | Lambda
    | Named
    | Function
    | Nested
    | Star
    | Columns
)


@dataclass(slots=True)
class Expression:
    """A whole expression of a clause. It is repeated for each column of a `COLUMNS(...)` in it."""

    node: Node
    columns: Sequence[Columns]
    sql: Spelling  # which is also DuckDB's name for a select item that has no alias
    excerpt: Callable[[], str]  # about what the user wrote

    @staticmethod
    def of(node: Node) -> Expression:
        """One that stands nowhere in the text."""
        return Expression(node, (), str, str)


# Queries


@dataclass(eq=False, slots=True)
class Modifiers:
    """An ORDER BY and the LIMIT and OFFSET that follow it. Any of them may be missing."""

    order: Sequence[Ordering[Expression]] = ()
    limit: Node | None = None
    offset: Node | None = None
    percent: bool = False

    @property
    def limits_rows(self) -> bool:
        return self.limit is not None or self.offset is not None


@dataclass(eq=False, slots=True)
class Cte:
    name: str
    columns: Sequence[str]
    materialized: bool | None
    query: Query | None = None  # None if nothing reads it
    key: str = ""  # the items of USING KEY
    readers: int = 0
    recursive: bool = False


@dataclass(eq=False, slots=True, kw_only=True)
class Query:
    ctes: Sequence[Cte] = ()
    modifiers: Sequence[Modifiers] = ()  # its own, then those after each pair of parentheses


class SelectItem(NamedTuple):
    expression: Expression
    alias: str


@dataclass(eq=False, slots=True)
class Select(Query):
    items: Sequence[SelectItem]
    source: FromItem | None
    sample: SampleClause | None
    where: Expression | None
    group_keys: Sequence[Node]
    group_sets: Sequence[Sequence[int]]  # positions among the keys; a plain GROUP BY is one set
    groups_by_all: bool
    having: Expression | None
    qualify: Expression | None
    distinct: bool = False
    distinct_on: Sequence[Expression] = ()


@dataclass(eq=False, slots=True)
class Compound(Query):
    """UNION, INTERSECT or EXCEPT. A chain of the same UNION is one of these."""

    operator: str
    branches: Sequence[Query]
    distinct: bool
    by_name: bool = False
    anchored: bool = False  # under WITH RECURSIVE, where the first branch decides the types


# FROM clauses


@dataclass(eq=False, slots=True, kw_only=True)
class FromItem:
    alias: str = ""
    renames: Sequence[str] = ()  # new names for the first of its columns
    sample: SampleClause | None = None


@dataclass(eq=False, slots=True)
class NamedTable(FromItem):
    """A table, a view, a file, or a call of `native`."""

    reference: Reference


@dataclass(eq=False, slots=True)
class CteTable(FromItem):
    cte: Cte
    recurring: bool  # `recurring.name`: all the rows so far of a CTE with USING KEY


@dataclass(eq=False, slots=True)
class Derived(FromItem):
    query: Query


@dataclass(eq=False, slots=True)
class ValuesList(FromItem):
    rows: Sequence[Sequence[Node]]


@dataclass(eq=False, slots=True)
class TableFunction(FromItem):
    call: Function
    sql: Spelling
    ctes: Mapping[Cte, Node]  # those that an argument may name
    ordinality: bool


@dataclass(eq=False, slots=True)
class Summary(FromItem):
    keyword: str  # DESCRIBE or SUMMARIZE
    query: Query


class PivotCells(NamedTuple):
    """A PIVOT in two steps: an aggregate with a row for each cell, and a clause to lay them out."""

    keys: dict[str, Node]  # by the names under which the clause reads them
    aggregates: dict[str, Node]
    clause: Form
    columns: int  # how many it makes, after those that it groups by


@dataclass(eq=False, slots=True)
class Pivot(FromItem):
    source: FromItem
    keyword: str  # "pivot" or "unpivot"
    clause: Form  # with a hole for each parameter
    mentioned: frozenset[str] | None  # the names in it, but for GROUP BY's; None if it has a star
    groups: frozenset[str]
    cells: PivotCells | None = None
    values: int = 0  # how many columns of values an UNPIVOT has
    moves_columns: bool = False  # an UNPIVOT's values are columns as they stand, never computed


class Nearest(NamedTuple):
    """`NEAREST 3 BY DISTANCE rank`."""

    rank: Node
    descending: bool
    rows: int


@dataclass(eq=False, slots=True)
class Joined(FromItem):
    left: FromItem
    right: FromItem
    side: str  # LEFT, RIGHT, FULL or none
    kind: str  # SEMI, ANTI, MARK, SINGLE or none
    method: str  # REGULAR, CROSS, NATURAL, ASOF, POSITIONAL or NEAREST
    on: Node | None = None
    using: Sequence[str] = ()
    nearest: Nearest | None = None


# The text


class OpenPivot(NamedTuple):
    """A column that a PIVOT names without listing its values."""

    span: Span
    column: str
    query: str  # finds the values
    pivot_span: Span


class Reference(NamedTuple):
    """A table's name, or a call of `native`, and where it stands in the text."""

    parts: tuple[str, ...]
    start: int
    end: int
    native_sql: str | None = None
    rowid: bool = False  # whether the statement may read the table's


def folded(name: str) -> str:
    """A name as DuckDB compares it: only ASCII letters lose their case."""
    return name.lower() if name.isascii() else name.encode().lower().decode()


Edit = tuple[int, int, str]
"""The start and end of a span, and what replaces it."""


def spliced(text: str, edits: Sequence[Edit]) -> str:
    """The text with each span replaced. None may overlap another."""
    pieces, copied = [], 0
    for start, end, replacement in sorted(edits):
        pieces += [text[copied:start], replacement]
        copied = end
    return "".join([*pieces, text[copied:]])
