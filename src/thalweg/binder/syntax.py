"""The syntax of expressions, kept as written. sqlglot's tree of a query holds them as leaves."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from sqlglot import exp

from thalweg.algebra.scalars import Literal
from thalweg.algebra.spelling import quote
from thalweg.errors import QueryError

MODIFIERS = ("order", "limit", "offset")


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
    """An operator under its name in the algebra, or `between`, `simple case` or `in list`."""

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


class Ordering(NamedTuple):
    key: Node
    descending: bool = False
    nulls_first: bool = False


@dataclass(slots=True)
class Over:
    base: str | None = None  # a named window that this one extends
    partition: Sequence[Node] = ()
    order: Sequence[Ordering] = ()
    frame: Form | None = None


@dataclass(slots=True)
class Function:
    name: str
    args: Sequence[Node]
    qualifier: tuple[str, ...] = ()  # a schema, or the column of `column.function()`
    distinct: bool = False
    order: Sequence[Ordering] = ()
    nulls: str = ""  # " IGNORE NULLS" or " RESPECT NULLS"
    within_group: Sequence[Ordering] = ()
    filter: Node | None = None
    export_state: bool = False
    over: Over | None = None

    @property
    def decorated(self) -> bool:
        """Whether it has a clause that only aggregates and window functions take."""
        return bool(self.order or self.nulls or self.within_group or self.export_state)

    def quoted(self, name: str) -> str:
        """One of its names, in its schema."""
        return ".".join(map(quote, (*self.qualifier, name)))


@dataclass(slots=True)
class Nested:
    """A subquery: scalar, `exists`, `array`, or `any` with an operand."""

    kind: str
    query: exp.Expr
    text: str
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


class Leaf(exp.Expression):
    """An expression in sqlglot's tree, with its text and each `COLUMNS(...)` in it."""

    arg_types: ClassVar[dict[str, bool]] = {"node": True, "text": False, "columns": False}
    is_primitive = True


@dataclass(eq=False)
class Cte:
    name: str
    columns: Sequence[str]
    text: str = ""  # its whole definition
    span: range = range(0)
    query: Any = None
    key: str = ""  # the USING KEY clause
    materialized: bool | None = None
    readers: set[int] = field(default_factory=set)  # where references to it start
    recursive: bool = False
    since: int = 0  # where in the text its name starts to mean it


class Scoped(exp.Expression):
    """A query under its WITH clause."""

    arg_types: ClassVar[dict[str, bool]] = {"this": True, "ctes": True}


class Nearest(NamedTuple):
    """`NEAREST 3 BY DISTANCE rank`."""

    rank: Node
    descending: bool
    rows: str


class OpenPivot(NamedTuple):
    """A column that a PIVOT names without listing its values."""

    span: tuple[int, int]
    column: str
    query: str  # finds the values
    pivot_span: tuple[int, int]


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


def node_of(leaf: exp.Expr) -> Node:
    node: Node = leaf.args["node"]
    return node


def orderings(order: exp.Expr | None) -> list[Ordering]:
    return [
        Ordering(node_of(key.this), bool(key.args.get("desc")), bool(key.args.get("nulls_first")))
        for key in (order.expressions if order else ())
    ]


def only_clauses(node: exp.Expr, understood: Collection[str]) -> None:
    """Refuses a node of sqlglot's that holds more than the binder would read."""
    for name, value in node.args.items():
        if value and name not in understood:
            raise QueryError(f"Unsupported syntax: {name.strip('_').upper()} in {node.key.upper()}")
