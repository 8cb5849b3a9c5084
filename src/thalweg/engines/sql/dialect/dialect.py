"""What the SQL writer needs to know of one engine's SQL."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

from thalweg.algebra.periods import Period
from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Operator,
    Project,
    Sample,
    Scan,
    SetKind,
    SetOperation,
    Sort,
    Window,
)
from thalweg.algebra.runtime_filters import AnyFilter, RangeFilter
from thalweg.algebra.scalars import (
    AggregateCall,
    Call,
    Column,
    KeyFilter,
    Literal,
    Scalar,
    SortKey,
    is_call,
    predicate,
)
from thalweg.algebra.spelling import quote, spell_over
from thalweg.algebra.tables import Field, Table
from thalweg.algebra.types import Family, SqlType
from thalweg.algebra.windows import DEFAULT_FRAME, WindowCall
from thalweg.cancellation import checkpoint
from thalweg.engines.sql.catalog.tables import Probe, is_carried, stored_field
from thalweg.engines.sql.dialect import windows
from thalweg.engines.sql.dialect.allowlist import AllowList, Families
from thalweg.engines.sql.dialect.text_casts import printed_column
from thalweg.recursion import recursive

if TYPE_CHECKING:
    import pyarrow as pa

# Servers refuse about twice as many tables or levels, and take seconds to plan them well before.
_MAX_JOINED = _MAX_HEIGHT = 30
# A spelling may repeat its arguments, so the text can double with each level of calls.
_SHALLOW = 8
_MAX_DEEP_TEXT = 100_000
_FEWEST_RANGES, _MOST_RANGES = 16, 2_000
_MAX_RANGED_DEPTH = 2  # of an operand that is written again for each of many ranges


@dataclass
class Scope:
    """How columns are written at one place in a statement."""

    values: dict[Column, str] = field(default_factory=dict)  # the value as DuckDB would hold it
    stored: dict[Column, str] = field(default_factory=dict)  # a table's own column, for its indexes

    def __or__(self, other: Scope) -> Scope:
        return Scope(self.values | other.values, self.stored | other.stored)


@dataclass(frozen=True, eq=False)
class ScanTest:
    """One condition of a scan, as it was written."""

    predicate: Scalar
    sql: str
    keys: pa.Table | None = None  # of a key filter

    @cached_property
    def constants(self) -> int:
        if self.keys is not None:
            return len(self.keys)
        literals = sum(type(part) is Literal for part in self.predicate.walk())
        return max(literals, self.sql.count(","))  # keys within an OR show only in its text

    @cached_property
    def sought(self) -> list[Column]:
        """The stored columns that must each equal one of its constants."""
        operands, is_list = self.predicate.args, is_call(self.predicate, "in")
        if is_list and all(type(item) is Literal for item in operands[1:]):
            operands = operands[:1]
        elif self.keys is None or type(self.predicate) is not KeyFilter:
            return []
        return [operand for operand in operands if type(operand) is Column and operand.field]


class Grammar(ABC):
    """How an engine spells things. Each is parenthesized or atomic, so precedence never matters."""

    semi_join_syntax: ClassVar[bool] = False  # SEMI JOIN and ANTI JOIN, in place of EXISTS
    # It tests a scalar subquery's value in the scan, but may put a join with one row off till last.
    prefers_scalar_subqueries: ClassVar[bool] = False
    barrier: ClassVar[str] = ""  # ends a subquery, to keep its values from being copied upwards
    random: ClassVar[str] = ""  # a number from 0 up to 1, drawn anew for each row
    confuses_names: ClassVar[bool] = False  # a grouped subquery's outputs with its inputs' columns

    def quote(self, name: str) -> str:
        return quote(name)

    def partitioned_scan(
        self, scan: Scan, alias: str, tests: Sequence[ScanTest], scope: Scope, is_joined: bool
    ) -> tuple[str, list[str]] | None:
        """A FROM item and conditions, if the plain ones would cost too much in each partition."""
        return None

    def is_bulky(self, table: Table, test: ScanTest) -> bool:
        """Whether `partitioned_scan` keeps this condition from the partitions."""
        return False

    def must_probe(self, table: Table, column: Column, type: SqlType, count: int) -> bool:
        """Whether a join of so many keys with a partitioned table needs a fence to use an index."""
        return False

    def stored_table(self, table: Table) -> str:
        return table.reference

    def page_sample(self, table: Table, percentage: float) -> str:
        """What follows a table's alias to have only some of its pages read, if anything can."""
        return ""

    def stored_column(self, alias: str, field: Field) -> str:
        return f"{alias}.{self.quote(field.name)}"

    @recursive
    def scalar(self, scalar: Scalar, scope: Scope) -> str:
        if isinstance(scalar, Column):
            return scope.values[scalar]
        checkpoint()
        if isinstance(scalar, Literal):
            return self.literal(scalar)
        if isinstance(scalar, Period):
            return self.period(scalar, scope)
        assert isinstance(scalar, Call)
        return self.call(scalar, [self.scalar(arg, scope) for arg in scalar.args])

    @abstractmethod
    def call(self, call: Call, args: Sequence[str]) -> str: ...

    def period(self, period: Period, scope: Scope) -> str:
        return self.scalar(period.args[0], scope)

    def window(self, call: WindowCall, scope: Scope, not_null: frozenset[Column]) -> str:
        return self.scalar(call, scope)

    def condition(self, predicate: Scalar, scope: Scope) -> str:
        """One conjunct of WHERE or ON, where null means false.

        A dialect adds here what lets an index serve it: a looser test of the stored column.
        """
        return self.scalar(predicate, scope)

    def any_of(self, operand: str, comparison: str, subquery: str) -> str:
        return f"({operand} {comparison} ANY {subquery})"

    def places_nulls(self, column: Column, nullable: bool) -> bool:
        """Null placement is left out where it cannot matter, since it can cost the index."""
        return nullable

    def sort_key(self, key: SortKey, sql: str, nullable: bool) -> str:
        if key.descending:
            sql += " DESC"
        if self.places_nulls(key.column, nullable):
            sql += " NULLS FIRST" if key.nulls_first else " NULLS LAST"
        return sql

    def sort_checks(self, operator: Limit | Sort) -> dict[Column, str]:
        """For each sort key that may not fit its type, a template of a test that fails if so."""
        return {}

    def limit(self, count: int | None, offset: int) -> str:
        clause = f"LIMIT {2**63 - 1 - offset if count is None else count}"
        return f"{clause} OFFSET {offset}" if offset else clause

    @abstractmethod
    def literal(self, literal: Literal) -> str:
        """The value as data, whatever the server's settings."""


class Dialect(Grammar):
    """A source's SQL: its grammar, what it may be sent, and how rows travel in a statement."""

    allow_list: AllowList
    comparable: ClassVar[Families]  # grouped, and told apart, as DuckDB does
    sortable: ClassVar[Families]
    shippable: ClassVar[Families]
    join_kinds: ClassVar[frozenset[JoinKind]] = frozenset(JoinKind) - {JoinKind.FULL}
    nulls_are_least: ClassVar[bool] = True  # in an ORDER BY that does not place them
    finds_extremes: ClassVar[bool] = False  # it reads any `min` or `max` from the end of an index
    fetches_ties = False  # it has FETCH FIRST n ROWS WITH TIES, and materializes a CTE if told to
    estimates_ranges: ClassVar[bool] = True  # so it searches the narrowest of several
    writes_periods: ClassVar[bool] = False  # it has `period`
    fence: ClassVar[str] = ""  # ends a lateral subquery, to keep it from being merged into a join
    set_kinds: ClassVar[frozenset[SetKind]] = frozenset({SetKind.UNION_ALL})
    window_functions: ClassVar[frozenset[str]] = frozenset()
    max_columns: ClassVar[int] = 1_000  # that an operator may output
    max_depth: ClassVar[int] = 64  # of calls
    rechecks_ranges: ClassVar[bool] = False  # it tests an OR again on each row that an index finds

    @classmethod
    def in_time_zone(cls, time_zone: str) -> Self:
        """The dialect, with nothing learnt from a server."""
        return cls()

    def indexed(self, table: Table, scalar: Scalar) -> bool:
        """Whether an index serves the test that is written for `scalar = value`."""
        field = stored_field(printed_column(scalar) or scalar)
        if field is None or (field.read != "{0}" and field.probe is None):
            return False
        return any(index[0] == field.name for index in table.indexes)

    def runs(self, operator: Operator) -> bool:
        props = operator.props
        if props.joined > _MAX_JOINED or props.height > _MAX_HEIGHT:
            return False
        if len(props.columns) > self.max_columns and not isinstance(operator, Scan):
            return False
        match operator:
            case Scan() | Filter() | Project():
                allowed = True
            case Join():
                allowed = operator.kind in self.join_kinds and not operator.lateral
            case Aggregate():
                allowed = operator.sets is None and all(
                    key.type.family in self.comparable and bool(key.columns)
                    for _, key in operator.keys
                )
            case Limit() | Sort():
                allowed = all(key.column.type.family in self.sortable for key in operator.order)
            case Sample():  # SQLite would draw once for all the matches of a join's outer row
                one_table = operator.input.props.joined == 1
                allowed = bool(self.random) and (one_table or not operator.clause.is_percentage)
            case Window():
                allowed = not isinstance(operator.input, Sort)  # whose order a source may not keep
            case SetOperation():
                allowed = operator.kind in self.set_kinds and all(
                    column.type.family in self.comparable for column in operator.columns
                )
            case _:
                return False
        return allowed and all(map(self.evaluates, operator.scalars()))

    def evaluates(self, scalar: Scalar) -> bool:
        if type(scalar) is Column:
            return not is_carried(scalar)
        checkpoint()
        if type(scalar) is Literal:
            return self.can_write(scalar)
        if scalar.depth > self.max_depth:
            return False
        if type(scalar) is WindowCall:
            return self._evaluates_window(scalar)
        if type(scalar) is RangeFilter:
            return self._evaluates_ranges(scalar.args[0])
        if type(scalar) is AnyFilter:
            return all(self.evaluates(term) for terms in scalar.branches for term in terms)
        if type(scalar) is Period:
            known = self.writes_periods
        elif type(scalar) is KeyFilter:
            known = all(self.accepts(key.type) for key in scalar.key_set.keys)
        elif type(scalar) is AggregateCall:
            known = self.allow_list.find(scalar) is not None and (
                not scalar.distinct or all(a.type.family in self.comparable for a in scalar.args)
            )
        else:
            known = type(scalar) is Call and self.allow_list.find(scalar) is not None
        return known and all(map(self.evaluates, scalar.args)) and self._is_short(scalar)

    def _evaluates_ranges(self, operand: Scalar) -> bool:
        bound = Column("bound", operand.type)
        return (
            operand.depth <= _MAX_RANGED_DEPTH
            and self.can_write(Literal(None, operand.type))
            and all(self.evaluates(predicate(name, operand, bound)) for name in ("<=", ">="))
        )

    def _evaluates_window(self, call: WindowCall) -> bool:
        if call.name not in self.window_functions or not windows.has_portable_form(call):
            return False
        operands = call.operands
        if call.name in windows.AGGREGATES:
            known = self.evaluates(windows.as_aggregate(call))
        else:
            known = call.type.family in self.comparable
        return (
            known
            and all(key.type.family in self.comparable for key in operands.partition)
            and all(key.type.family in self.sortable for key in operands.order)
            and all(map(self.evaluates, call.args))
        )

    def window(self, call: WindowCall, scope: Scope, not_null: frozenset[Column]) -> str:
        arguments = call.operands.arguments
        over = self._over_clause(call, scope, not_null)
        if call.name in windows.AGGREGATES:
            marks = [windows.argument_mark(position) for position in range(len(arguments))]
            aggregate = self.call(windows.as_aggregate(call), marks)
            return windows.with_over_clause(
                aggregate, over, [self.scalar(a, scope) for a in arguments]
            )
        values = () if call.name in windows.RANKINGS else arguments[:1]
        counts = arguments[len(values) :]
        spelled = [
            *(self.scalar(value, scope) for value in values),
            *map(windows.count_sql, counts),
        ]
        return f"{call.name}({', '.join(spelled)}) {over}"

    def _over_clause(self, call: WindowCall, scope: Scope, not_null: frozenset[Column]) -> str:
        operands, order = call.operands, []
        for key, direction in zip(operands.order, call.spec.order, strict=True):
            column = key if isinstance(key, Column) else Column("key", key.type)
            sql = self.scalar(key, scope)
            order.append(self.sort_key(SortKey(column, *direction), sql, column not in not_null))
        partition = [self.scalar(key, scope) for key in operands.partition]
        if call.name in windows.RANKINGS | windows.NEIGHBOURS:  # MariaDB refuses them a frame
            return spell_over(partition, ", ".join(order), DEFAULT_FRAME, ())
        offsets = [windows.count_sql(offset) for offset in operands.offsets]
        return spell_over(partition, ", ".join(order), call.spec.frame, offsets)

    def _is_short(self, scalar: Scalar) -> bool:
        if scalar.depth <= _SHALLOW or type(scalar) is KeyFilter:
            return True
        names = dict.fromkeys(scalar.columns, "t0.c0")
        return len(self.scalar(scalar, Scope(names, names))) <= _MAX_DEEP_TEXT

    def accepts(self, type: SqlType) -> bool:
        """Whether `inline_table` and `key_filter` can write values of this type."""
        return type.family in self.shippable

    def can_write(self, literal: Literal) -> bool:
        return literal.type.family is Family.NULL or self.accepts(literal.type)

    def call(self, call: Call, args: Sequence[str]) -> str:
        """An aggregate's entry writes DISTINCT itself, where `call.distinct` asks for it."""
        entry = self.allow_list.find(call)
        assert entry is not None, f"{call} is not on the allow-list"
        return entry.spell(call, args)

    def most_ranges(self, table: Table) -> int:
        """How many ranges one statement should test a table against. Each partition gets a copy."""
        return max(_MOST_RANGES // table.partitions, _FEWEST_RANGES)

    def range_probe(self, column: Column, scope: Scope) -> Probe | None:
        """How to test a column's stored values against bounds, so that its index serves."""
        is_plain = scope.stored[column] == scope.values[column]
        return Probe() if is_plain and column.type.family is not Family.TEXT else None

    def probe_slack(self, type: SqlType) -> float:
        """How far apart two ranges can be whose probes find the same rows, in Arrow's units."""
        return 0.0

    def with_share(self, condition: str, share: float) -> str:
        """The condition, with a hint of how many rows pass it if the planner cannot tell."""
        return condition

    def evaluated_once(self, value: str, use: Callable[[str], str]) -> str:
        """What `use` writes around a value, which it may repeat many times."""
        return use(value)

    @abstractmethod
    def inline_table(self, rows: pa.Table, types: Sequence[SqlType], alias: str) -> str:
        """A FROM item that holds these rows, perhaps none, as columns c0, c1 and so on.

        Raises `Unshippable` if the engine cannot hold one of the values.
        """

    def inline_set(self, rows: pa.Table, types: Sequence[SqlType], alias: str) -> str:
        """Like `inline_table`, for a semi join with a partitioned table. It may drop repeats."""
        return self.inline_table(rows, types, alias)

    @abstractmethod
    def key_filter(self, filter: KeyFilter, keys: pa.Table, scope: Scope) -> str:
        """A condition that holds exactly where the filter's args equal a row of `keys`.

        Keys that no stored value can equal are left out. Raises `Unshippable` if it cannot be
        written, and the filter is then dropped.
        """
