"""Relational operators.

Columns are identified by object, never by position. An operator outputs the columns of its inputs
and those that it makes, unless its docstring says otherwise; `keep` then narrows that set.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from math import inf
from typing import NamedTuple, Self

from thalweg.algebra.equality import join_keys
from thalweg.algebra.properties import Columns, Properties, null_rejected
from thalweg.algebra.samples import SampleClause
from thalweg.algebra.scalars import (
    NO_COLUMNS,
    AggregateCall,
    Assignments,
    Buffer,
    Column,
    Literal,
    Predicates,
    Scalar,
    SortKey,
    predicate,
)
from thalweg.algebra.tables import ROWID, Table
from thalweg.cascades import Binary, Expression, Nary, Unary

Relation = Expression[Properties]
"""An operator, or the memo's stand-in for a group of equivalent ones."""

Rewrite = Callable[[Scalar], Scalar]
_MAX_KEYS = 4


@dataclass(eq=False)
class Operator(Relation):
    keep: Columns | None = field(default=None, kw_only=True)

    def scalars(self) -> Iterable[Scalar]:
        """Every scalar that the operator itself reads."""
        return ()

    def map_scalars(self, rewrite: Rewrite) -> Self:
        """A copy with each computed scalar rewritten. Plain column lists stay as they are."""
        return self

    def _shape(self) -> Properties:
        """The output's columns, nulls, keys and size, before `keep`."""
        raise NotImplementedError

    def _bound(self) -> Columns:
        """The columns that the operator's scalars and inputs may read with no enclosing query."""
        return NO_COLUMNS.union(*[input.props.columns for input in self.inputs])

    def derive(self) -> Properties:
        props = self._shape()
        read = props.outer
        joined_by_input = []
        for input in self.inputs:
            below = input.props
            joined_by_input.append(below.joined)
            if below.height >= props.height:
                props.height = below.height + 1
            read |= below.outer
            props.volatile |= below.volatile
        if type(self) is SetOperation:  # each branch has a FROM clause of its own
            props.joined = max(joined_by_input)
        elif joined_by_input:
            props.joined = sum(joined_by_input)
        for scalar in self.scalars():
            read |= scalar.columns
            props.volatile |= scalar.volatile
        if read:
            props.outer = read - self._bound()
        if self.keep is not None:
            props.columns = columns = props.columns & self.keep
            props.not_null &= columns
            if props.keys:
                props.keys = tuple([key for key in props.keys if key <= columns])
        return props


def _same_rows(input: Relation, added: Iterable[Column] = ()) -> Properties:
    below = input.props
    columns = below.columns.union(added) if added else below.columns
    return Properties(columns, NO_COLUMNS, below.not_null, below.keys, below.max_rows)


def _rewritten(assignments: Assignments, rewrite: Rewrite) -> Assignments:
    return tuple([(column, rewrite(scalar)) for column, scalar in assignments])


@dataclass(eq=False)
class Scan(Operator):
    """The rows of a table that pass the predicates. Each column knows its field."""

    table: Table
    columns: tuple[Column, ...]
    predicates: Predicates = ()

    @property
    def owns_columns(self) -> bool:
        """False where a rule has put another table in the place of the columns' own."""
        first = self.columns[0].field if self.columns else ROWID  # they all have one table
        return first is ROWID or first in self.table.fields

    def scalars(self) -> Iterable[Scalar]:
        return self.predicates

    def map_scalars(self, rewrite: Rewrite) -> Self:
        return self.replace(predicates=tuple(map(rewrite, self.predicates)))

    def _bound(self) -> Columns:
        return frozenset(self.columns)

    def _shape(self) -> Properties:
        required = {c.field.name: c for c in self.columns if c.field and not c.field.nullable}
        not_null = null_rejected(self.predicates).union(required.values())
        named = {column.field.name: column for column in not_null if column.field}
        keys = tuple(
            frozenset([named[name] for name in key])
            for key in self.table.keys
            if all(name in named for name in key)
        )
        return Properties(frozenset(self.columns), NO_COLUMNS, not_null, keys)


@dataclass(eq=False)
class Values(Operator):
    """Rows written in the query. `SELECT 1` reads one row of no columns."""

    columns: tuple[Column, ...]
    rows: tuple[tuple[Scalar, ...], ...]

    def scalars(self) -> Iterable[Scalar]:
        return [value for row in self.rows for value in row]

    def map_scalars(self, rewrite: Rewrite) -> Self:
        return self.replace(rows=tuple(tuple(map(rewrite, row)) for row in self.rows))

    def _shape(self) -> Properties:
        return Properties(frozenset(self.columns), max_rows=len(self.rows))


@dataclass(eq=False)
class Filter(Unary[Properties], Operator):
    predicates: Predicates

    def scalars(self) -> Iterable[Scalar]:
        return self.predicates

    def map_scalars(self, rewrite: Rewrite) -> Self:
        return self.replace(predicates=tuple(map(rewrite, self.predicates)))

    def _shape(self) -> Properties:
        props = _same_rows(self.input)
        props.not_null |= null_rejected(self.predicates) & props.columns
        return props


@dataclass(eq=False)
class Project(Unary[Properties], Operator):
    """Adds computed columns. Each reads the input's columns, never another of the new ones."""

    assignments: Assignments

    def scalars(self) -> Iterable[Scalar]:
        return [scalar for _, scalar in self.assignments]

    def map_scalars(self, rewrite: Rewrite) -> Self:
        return self.replace(assignments=_rewritten(self.assignments, rewrite))

    def _shape(self) -> Properties:
        props = _same_rows(self.input, [column for column, _ in self.assignments])
        props.not_null = props.not_null.union(
            column
            for column, scalar in self.assignments
            if scalar in props.not_null or (type(scalar) is Literal and not scalar.is_null)
        )
        return props


@dataclass(eq=False)
class Window(Unary[Properties], Operator):
    """Adds a column per `WindowCall`."""

    assignments: Assignments

    def scalars(self) -> Iterable[Scalar]:
        return [call for _, call in self.assignments]

    def map_scalars(self, rewrite: Rewrite) -> Self:
        return self.replace(assignments=_rewritten(self.assignments, rewrite))

    def _shape(self) -> Properties:
        return _same_rows(self.input, [column for column, _ in self.assignments])


class JoinKind(Enum):
    """A right join is a left join with its inputs swapped. Semi and anti joins output the left."""

    INNER = "inner"
    LEFT = "left"
    FULL = "full"
    SEMI = "semi"
    ANTI = "anti"

    __hash__ = object.__hash__


@dataclass(eq=False)
class Join(Binary[Properties], Operator):
    """A join, which is lateral if the right input reads columns of the left."""

    kind: JoinKind
    conditions: Predicates = ()

    @property
    def lateral(self) -> bool:
        return not self.right.props.outer.isdisjoint(self.left.props.columns)

    def scalars(self) -> Iterable[Scalar]:
        return self.conditions

    def map_scalars(self, rewrite: Rewrite) -> Self:
        return self.replace(conditions=tuple(map(rewrite, self.conditions)))

    def _shape(self) -> Properties:
        kind, left, right = self.kind, self.left.props, self.right.props
        if kind is JoinKind.SEMI or kind is JoinKind.ANTI:
            return _same_rows(self.left)
        props = Properties(left.columns | right.columns)
        if kind is JoinKind.FULL:
            return props
        props.not_null = left.not_null
        if kind is JoinKind.INNER:
            props.not_null |= right.not_null | (null_rejected(self.conditions) & props.columns)
        # In `orders JOIN customers ON customer_id = customers.id`, each order has at most one
        # match. So the keys of `orders` are keys of the join.
        pairs = list(join_keys(self.conditions, left.columns, right.columns))
        if right.has_key(frozenset([key for _, key in pairs if type(key) is Column])):
            props.keys, props.max_rows = left.keys, left.max_rows
        symmetric = kind is JoinKind.INNER and not self.lateral
        if symmetric and left.has_key(frozenset([key for key, _ in pairs if type(key) is Column])):
            props.keys = (props.keys + right.keys)[:_MAX_KEYS]
            props.max_rows = min(props.max_rows, right.max_rows)
        return props


class SubqueryKind(Enum):
    SCALAR = "scalar"
    EXISTS = "exists"
    ANY = "any"


@dataclass(eq=False)
class Subquery(Binary[Properties], Operator):
    """Outputs the left, and one column computed from the right, which may be correlated.

    SCALAR gives the `value` of the only row. ANY gives `operand <comparison> ANY (value)`.
    """

    kind: SubqueryKind
    column: Column
    value: Column | None = None
    operand: Scalar | None = None
    comparison: str = "="
    fields: int = 0  # if the operand and value are rows to compare field by field, how many

    def scalars(self) -> Iterable[Scalar]:
        return [scalar for scalar in (self.value, self.operand) if scalar is not None]

    def map_scalars(self, rewrite: Rewrite) -> Self:
        return self if self.operand is None else self.replace(operand=rewrite(self.operand))

    def _shape(self) -> Properties:
        return _same_rows(self.left, [self.column])


@dataclass(eq=False)
class Aggregate(Unary[Properties], Operator):
    """Outputs only its keys and aggregates. With no aggregates it is DISTINCT.

    A key that is a plain column is assigned to itself, except under grouping sets, where every
    key gets a fresh column. `grouping(...)` is listed among the aggregates, over key scalars.
    """

    keys: Assignments
    aggregates: Assignments = ()
    sets: tuple[tuple[int, ...], ...] | None = None  # grouping sets, as positions among the keys
    partial: bool = False  # an aggregate above combines its rows, so a group may come in pieces
    combining: bool = False  # it is that aggregate, and may hold scalars like sum(s) / sum(n)

    def scalars(self) -> Iterable[Scalar]:
        return [scalar for _, scalar in self.keys + self.aggregates]

    def map_scalars(self, rewrite: Rewrite) -> Self:
        return self.replace(
            keys=_rewritten(self.keys, rewrite), aggregates=_rewritten(self.aggregates, rewrite)
        )

    def _shape(self) -> Properties:
        keys = frozenset([column for column, _ in self.keys])
        props = Properties(keys.union([column for column, _ in self.aggregates]))
        props.not_null = frozenset(
            [c for c, f in self.aggregates if type(f) is AggregateCall and f.name == "count"]
        )
        if self.sets is None:
            props.not_null |= keys & self.input.props.not_null
            if not self.partial:
                props.keys = (keys,)
                props.max_rows = self.input.props.max_rows if keys else 1
        return props

    def extreme_rows(self, scan: Scan) -> list[Limit]:
        """If it only takes `min` and `max` of a scan's columns: the row that holds each."""
        keys = {}
        for call in self.scalars():
            if not (isinstance(call, AggregateCall) and call.name in ("min", "max")):
                return []
            column, *others = call.args
            if others or type(column) is not Column:
                return []
            keys[SortKey(column, descending=call.name == "max")] = predicate("is not null", column)
        return [
            Limit(scan.replace(predicates=(*scan.predicates, known)), (key,), 1)
            for key, known in keys.items()
        ]


@dataclass(eq=False)
class Repeat(Unary[Properties], Operator):
    """Repeats each row as often as its column `times` says, and drops that column."""

    times: Column

    def scalars(self) -> Iterable[Scalar]:
        return (self.times,)

    def _shape(self) -> Properties:
        return Properties(self.input.props.columns - self.times.columns)


@dataclass(eq=False)
class Sort(Unary[Properties], Operator):
    """An order that the operator above can observe."""

    order: tuple[SortKey, ...]

    def scalars(self) -> Iterable[Scalar]:
        return [key.column for key in self.order]

    def _shape(self) -> Properties:
        return _same_rows(self.input)


@dataclass(eq=False)
class Limit(Unary[Properties], Operator):
    """Picks rows by `order`, but outputs them in no order unless a `Sort` stands above."""

    order: tuple[SortKey, ...]
    count: int | None
    offset: int = 0
    attempt: bool = False  # its input was cut short, so it is right only if it gets enough rows

    def scalars(self) -> Iterable[Scalar]:
        return [key.column for key in self.order]

    @property
    def rows_read(self) -> float:
        return inf if self.count is None else self.offset + self.count

    def _shape(self) -> Properties:
        props = _same_rows(self.input)
        if self.count is not None:
            props.max_rows = min(props.max_rows, self.count)
        return props


@dataclass(eq=False)
class Sample(Unary[Properties], Operator):
    """Draws rows at random. With a seed, a row's `key` decides its draw, in whatever engine."""

    clause: SampleClause
    key: tuple[Column, ...] = ()
    attempt: bool = False  # its input was thinned, so it is right only if it gets enough rows

    def scalars(self) -> Iterable[Scalar]:
        return self.key

    def _shape(self) -> Properties:
        props = _same_rows(self.input)
        props.volatile = True
        return props


class SetKind(Enum):
    """UNION without ALL is an `Aggregate` over UNION ALL."""

    UNION_ALL = "UNION ALL"
    INTERSECT = "INTERSECT"
    INTERSECT_ALL = "INTERSECT ALL"
    EXCEPT = "EXCEPT"
    EXCEPT_ALL = "EXCEPT ALL"


@dataclass(eq=False)
class SetOperation(Nary[Properties], Operator):
    """Outputs only fresh `columns`. Each branch lists its operand's columns, of the same types."""

    kind: SetKind
    columns: tuple[Column, ...]
    branches: tuple[tuple[Column, ...], ...]

    def scalars(self) -> Iterable[Scalar]:
        return [column for branch in self.branches for column in branch]

    def _shape(self) -> Properties:
        return Properties(frozenset(self.columns))


@dataclass(eq=False)
class Read(Operator):
    """Reads the `stored` columns of a buffer, and outputs them as `columns`."""

    buffer: Buffer
    columns: tuple[Column, ...]
    stored: tuple[Column, ...]

    def _shape(self) -> Properties:
        return Properties(frozenset(self.columns))


@dataclass(eq=False)
class Materialize(Unary[Properties], Operator):
    """Passes its input on, and keeps it in a buffer: to supply keys, or to be counted."""

    buffer: Buffer
    at_least: int = 0  # with fewer rows, the plan's fallback is run

    def _shape(self) -> Properties:
        return _same_rows(self.input)


@dataclass(eq=False)
class With(Binary[Properties], Operator):
    """Fills a buffer from the left, which is not correlated, and outputs the right."""

    buffer: Buffer

    def _shape(self) -> Properties:
        return _same_rows(self.right)


class Patience(NamedTuple):
    """What the rounds of a recursion may use up before they give way to a fetch of its tables."""

    rounds: float
    rows: float  # sent and fetched
    seconds: float


@dataclass(eq=False)
class Recursion(Binary[Properties], Operator):
    """A recursive CTE that runs one round at a time. It outputs only fresh `columns`.

    The left gives the first rows, as the columns `start`. The right is the step: it reads the last
    round's rows from the buffer, under those same columns, and gives the next as `step`. It always
    stands under a `Materialize`.
    """

    buffer: Buffer
    columns: tuple[Column, ...]
    start: tuple[Column, ...]
    step: tuple[Column, ...]
    distinct: bool  # UNION, which drops the rows that were found before
    round_cost: float  # estimated seconds
    patience: Patience

    def scalars(self) -> Iterable[Scalar]:
        return (*self.start, *self.step)

    def _shape(self) -> Properties:
        return Properties(frozenset(self.columns))


@dataclass(eq=False)
class Opaque(Nary[Properties], Operator):
    """A DuckDB query that is not modelled. It outputs only `columns`, by position.

    `template` is for `str.format`. Its fields are first the operands, each a parenthesized SELECT
    of its `arguments` under the given names, and then the `references`: scalars of enclosing
    queries.

    Operands may read the columns in `binds`, which nothing outputs. A recursive CTE binds one, and
    its working table `depends` on it. That makes the recursive step correlated, so no rule splits
    it between engines. `union` is set if a `Recursion` could take its place.

    Three fields tell the optimizer what it may do without understanding the SQL. In
    `trades ASOF JOIN prices ON trades.symbol = prices.symbol AND trades.at >= prices.at`:

    - `carried` pairs an output with the argument that it merely repeats, such as `trades.note`.
      If the output is not needed, the argument need not be fetched.
    - `passed` has such pairs too, where a filter on the output may be applied to the first operand
      instead. That holds for the columns of `trades`.
    - `matched` pairs a scalar of the second operand with one of the first that it must equal, here
      the two symbols. So the second operand may be reduced by the keys of the first.

    `drawn` pairs an UNPIVOT's column of values with the scalars of its operand that they come from.
    """

    label: str
    template: str
    columns: tuple[Column, ...]
    arguments: tuple[tuple[tuple[str, Column], ...], ...] = ()
    references: tuple[Scalar, ...] = ()
    binds: Columns = NO_COLUMNS
    depends: Columns = NO_COLUMNS
    union: str = ""  # UNION or UNION ALL
    sample: SampleClause | None = None  # if that is all that it does
    volatile: bool = False
    carried: tuple[tuple[Column, Column], ...] = ()
    passed: tuple[tuple[Column, Column], ...] = ()
    drawn: tuple[tuple[Column, tuple[Scalar, ...]], ...] = ()
    pivot_keys: tuple[Column, ...] = ()  # those of a PIVOT, if its operand has a row for each cell
    matched: tuple[tuple[Scalar, Scalar], ...] = ()
    rows: int | None = None  # for estimates, where they were counted

    def scalars(self) -> Iterable[Scalar]:
        return [*self.references, *(column for named in self.arguments for _, column in named)]

    def map_scalars(self, rewrite: Rewrite) -> Self:
        return self.replace(references=tuple(map(rewrite, self.references)))

    def _bound(self) -> Columns:
        return super()._bound() | self.binds

    def _shape(self) -> Properties:
        columns = frozenset(self.columns)
        return Properties(columns, self.depends, volatile=self.volatile)


class Destination(NamedTuple):
    """A new folder of files, and the engine that writes it."""

    engine: str
    path: str  # as the client names it
    format: str  # parquet, csv or json
    partitions: tuple[str, ...] = ()  # the columns whose values name subfolders
    options: tuple[tuple[str, str], ...] = ()  # compression, header and delimiter


@dataclass(eq=False)
class Write(Unary[Properties], Operator):
    """Writes its input's `columns` to files, and outputs only the `count` of rows."""

    destination: Destination
    columns: tuple[Column, ...]
    names: tuple[str, ...]
    order: tuple[SortKey, ...]
    count: Column

    def _shape(self) -> Properties:
        return Properties(frozenset((self.count,)), max_rows=1)


class Query(NamedTuple):
    """A bound query. Its rows are ordered if `relation` is a `Sort`."""

    relation: Relation
    columns: tuple[Column, ...]  # may repeat
    names: tuple[str, ...]


def filtered(input: Relation, predicates: Sequence[Scalar]) -> Relation:
    return Filter(input, tuple(predicates)) if predicates else input


def projected(input: Relation, assignments: Sequence[tuple[Column, Scalar]]) -> Relation:
    return Project(input, tuple(assignments)) if assignments else input


def map_inputs(relation: Relation, rewrite: Callable[[Relation], Relation]) -> Relation:
    """The relation over its rewritten inputs: the same object if none changed."""
    before = relation.inputs
    after = tuple([rewrite(input) for input in before])
    return relation if after == before else relation.with_inputs(after)


def walk(relation: Relation) -> Iterator[Relation]:
    """The relation and all below it, parents first and left to right."""
    pending = [relation]
    while pending:
        yield (relation := pending.pop())
        pending.extend(reversed(relation.inputs))
