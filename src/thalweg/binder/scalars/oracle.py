"""Asks DuckDB what only it can say for certain: names, types and the values of constants."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import duckdb

from thalweg.algebra import types
from thalweg.algebra.parameters import current_trace, reads_freely
from thalweg.algebra.scalars import Call, Column, Interval, Literal, Scalar, in_order
from thalweg.algebra.spelling import quote, spell_call, spell_cast, spell_string
from thalweg.algebra.types import Family, SqlType, sql_type
from thalweg.binder.limits import LONG_SQL
from thalweg.binder.scalars import functions
from thalweg.binder.scalars.literals import READERS
from thalweg.binder.scalars.templates import spell
from thalweg.cancellation import abandonable, checkpoint
from thalweg.errors import Cancelled, Error, QueryError
from thalweg.lazy import lazy_property

Heading = list[tuple[str, SqlType]]
V = TypeVar("V")

_REMEMBERED = 20_000
_MAX_ARGUMENTS = 32
_types: dict[Hashable, SqlType] = {}
_values: dict[Scalar, Literal | None] = {}
_TIMELESS = frozenset({"cast", "+", "-", "*", "/", "negate", "||"})
_TYPED_BY_TYPES = frozenset(
    {"like", "ilike", "||", "concat", "lower", "upper", "trim", "starts_with", "ends_with"}
    | {"contains", "list_value", "row", "coalesce", "case", "+", "-", "*", "/"}
)
_STANDARD = frozenset(
    {
        "bool",
        "boolean",
        "tinyint",
        "smallint",
        "int",
        "integer",
        "bigint",
        "hugeint",
        "int4",
        "int8",
    }
    | {"decimal", "numeric", "real", "float", "float4", "float8", "double"}
    | {"char", "varchar", "text", "string", "blob", "uuid", "json"}
    | {"date", "time", "timestamp", "timestamptz", "timestamp with time zone", "interval"}
)
_FETCHES = {
    **dict.fromkeys(READERS, "CAST(v AS VARCHAR)"),
    **dict.fromkeys((Family.FLOAT, Family.BLOB, Family.NULL), "v"),
    Family.TIMESTAMPTZ: "CAST(timezone('UTC', v) AS VARCHAR)",
    Family.INTERVAL: """CASE WHEN v IS NOT NULL THEN [12 * year(v) + month(v), day(v),
        (hour(v) * 60 + minute(v)) * 60000000 + microsecond(v)] END""",
}


@dataclass(frozen=True, eq=False, slots=True)
class _State(SqlType):
    """Nothing can be cast to the type of EXPORT_STATE, so it holds a query that gives one."""

    specimen: str = ""


def _remember(answers: dict[Any, V], question: Hashable, answer: V) -> V:
    if len(answers) >= _REMEMBERED:
        answers.clear()
    answers[question] = answer
    return answer


def nulls(heading: Iterable[tuple[str, SqlType]]) -> str:
    """A subquery with these columns."""
    items = [f"{_specimen(type)} AS {quote(name)}" for name, type in heading]
    return f"(SELECT {', '.join(items) or 'NULL'})"


def _specimen(type: SqlType) -> str:
    return type.specimen if isinstance(type, _State) else spell_cast("NULL", type)


def refines(type: SqlType, reported: SqlType) -> bool:
    """Whether it is the type that DuckDB reports, with what DuckDB leaves unsaid."""
    if reported is types.VARCHAR:
        return is_collated(type)
    return reported.name == type.name


def is_constant(scalar: Scalar) -> bool:
    return not scalar.columns and not scalar.volatile


def is_collated(type: SqlType) -> bool:
    return type.name.startswith("VARCHAR COLLATE")


def constant_sql(scalar: Scalar) -> str:
    return spell(scalar, lambda _: None)


class Oracle:
    def __init__(
        self,
        connect: Callable[[], duckdb.DuckDBPyConnection],
        new_cursor: Callable[[], duckdb.DuckDBPyConnection],
    ) -> None:
        self._connect = connect
        self._new_cursor = new_cursor
        self._traits: dict[str, functions.Trait] | None = None
        self._folded: dict[Scalar, Literal | None] = {}

    @lazy_property
    def connection(self) -> duckdb.DuckDBPyConnection:
        return self._connect()

    def ask_each_run(self, question: Callable[..., V], *arguments: Hashable) -> V:
        """Ask what may have another answer when the plan is reused. `question` is a method."""
        if (trace := current_trace()) is None:
            return question(self, *arguments)
        return trace.derive(question, arguments, self)

    def describe(self, sql: str, parameters: Any = None, large: bool = False) -> Heading:
        """The columns of a query, which is checked and not run."""
        checkpoint()
        try:
            if large or len(sql) > LONG_SQL:
                return self._describe_large(sql, parameters)
            relation = self.connection.sql(sql, params=parameters)
            return [
                (name, sql_type(str(type)))
                for name, type in zip(relation.columns, relation.types, strict=True)
            ]
        except duckdb.Error as error:
            raise _error(error) from None

    def _describe_large(self, sql: str, parameters: Any) -> Heading:
        """DuckDB cannot be interrupted while it parses or binds, so this call may be abandoned.

        It has a cursor of its own, since neither a busy one nor its parent can be closed. Unlike a
        relation, DESCRIBE lets other threads run, and does not unnest subqueries in cubic time.
        """
        [(path,)] = self.rows("SELECT current_setting('search_path')")

        def describe() -> Heading:
            with self._new_cursor() as cursor:
                if path:
                    cursor.execute(f"SET search_path = {spell_string(path)}")
                columns = cursor.execute(f"DESCRIBE {sql}", parameters).fetchall()
            return [(name, sql_type(type)) for name, type, *_ in columns]

        return abandonable(describe)

    def describe_over(self, sql: str, columns: Iterable[Column]) -> Heading:
        """The columns of a query that reads others from outside, each as `outer_name` has it."""
        outer = nulls((outer_name(column), column.type) for column in in_order(columns))
        return self.describe(f"SELECT inside.* FROM {outer}, ({sql}) AS inside")

    def type_named(self, name: str) -> SqlType:
        """A user's own types are looked up each time, since they may be redefined."""
        if (known := _types.get(name)) is None:
            known = self._type(f"SELECT CAST(NULL AS {name})")
            if name.lower().partition("(")[0].strip('"') in _STANDARD:
                _remember(_types, name, known)
        return known

    def type_of(self, call: Call) -> SqlType:
        """The type of a call, whatever it says itself. A constant's value may matter to it."""
        is_users = self._traits is not None  # a macro's type may be that of a table's column
        if is_users or (call.has_parameters and not _is_typed_by_types(call)):
            return self.ask_each_run(Oracle._type_of, call.with_args(call.args), is_users)
        return self._type_of(call, is_users)

    @reads_freely
    def _type_of(self, call: Call, is_users: bool) -> SqlType:
        key = call.name, call.detail, *map(_type_key, call.args)
        if (known := _types.get(key)) is None:
            varying = {arg: f"c{i}" for i, arg in enumerate(call.args) if not is_constant(arg)}
            args = [varying.get(arg) or constant_sql(arg) for arg in call.args]
            source = nulls((name, arg.type) for arg, name in varying.items())
            known = self._type(sql := f"SELECT {spell_call(call, args)} FROM {source}")
            if known.name == "AGGREGATE_STATE":
                known = _State(known.name, known.family, known.width, specimen=f"({sql})")
            elif known is types.VARCHAR:
                known = next((arg.type for arg in call.args if is_collated(arg.type)), known)
            if not is_users and len(call.args) <= _MAX_ARGUMENTS:
                _remember(_types, key, known)
        return known

    def common_type(self, kinds: Iterable[SqlType]) -> SqlType:
        """The type of a column of a set operation."""
        distinct = tuple(dict.fromkeys(kinds))
        if len(distinct) == 1:
            return distinct[0]
        if (known := _types.get(distinct)) is None:
            known = self._type(" UNION ALL ".join(nulls([("c", type)]) for type in distinct))
            _remember(_types, distinct, next(filter(is_collated, distinct), known))
        return next(filter(is_collated, distinct), known)

    def values_type(self, values: Sequence[Scalar]) -> SqlType:
        """The type of a column of VALUES, to which its bare literals adapt as they come."""
        bare = [v for v in values if type(v) is Literal and v.bare and not v.is_null]
        kinds = dict.fromkeys(value.type for value in values)
        if not bare or len(kinds.keys() - {types.NULL}) == 1:
            return self.common_type(kinds)
        numbers = [literal.value for literal in bare if literal.type.bounds]
        extremes, adapting = {min(numbers, default=0), max(numbers, default=0)}, set(bare)
        rows: dict[Hashable, str] = {}
        for value in values:
            if type(value) is not Literal or value not in adapting:
                rows.setdefault(value.type, spell_cast("NULL", value.type))
            else:
                kind = value.value if value.value in extremes else value.type.family
                rows.setdefault(kind, constant_sql(value))
        return self._type(f"VALUES {', '.join(f'({row})' for row in rows.values())}")

    def _type(self, sql: str) -> SqlType:
        return self.describe(sql)[0][1]

    def fold(self, call: Call) -> Scalar:
        """The value of a constant. It stays a call if it raises, or if no literal can hold it."""
        if call.type.family not in _FETCHES:
            return call
        value = self.ask_each_run(Oracle._value, call) if _may_change(call) else self._value(call)
        return value or call

    def _value(self, call: Call) -> Literal | None:
        lasting = call.name in _TIMELESS and all(
            part.type.family in _FETCHES and part.type is not types.TIMESTAMPTZ and not part.args
            for part in call.args
        )
        answers = _values if lasting and call.type is not types.TIMESTAMPTZ else self._folded
        try:
            return answers[call]
        except KeyError:
            return _remember(answers, call, self._evaluate(call))

    def elements(self, items: Scalar, type: SqlType) -> list[Literal] | None:
        """Those of a constant list, unless it raises or no literal can hold one."""
        if type.family not in _FETCHES:
            return None
        if _may_change(items):
            return self.ask_each_run(Oracle._elements, items, type)
        return self._elements(items, type)

    def _elements(self, items: Scalar, type: SqlType) -> list[Literal] | None:
        return self._literals(f"unnest({constant_sql(items)})", type)

    def _evaluate(self, call: Call) -> Literal | None:
        literals = self._literals(constant_sql(call), call.type)
        return literals[0] if literals else None

    def _literals(self, values: str, type: SqlType) -> list[Literal] | None:
        family, literals = type.family, []
        try:
            for (value,) in self.rows(f"SELECT {_FETCHES[family]} FROM (SELECT {values} AS v)"):
                checkpoint()
                if value is not None and family is Family.INTERVAL:
                    value = Interval(*value)
                elif value is not None and family in READERS:
                    value = READERS[family](value)
                literals.append(Literal(value, type))
        except (QueryError, ValueError, OverflowError):
            return None
        return literals

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        checkpoint()
        try:
            return self.connection.execute(sql, parameters).fetchall()
        except duckdb.Error as error:
            raise _error(error) from None

    def own_traits(self, name: str) -> functions.Trait:
        """Those of what the user defined. It may be redefined, so no type is kept from here on."""
        self._traits = self._traits or functions.read_traits(self.connection)
        return self._traits.get(name, functions.PLAIN)


def _may_change(constant: Scalar) -> bool:
    """From one run to the next, as `now()`, `current_setting(...)` and `lower($1)` do."""
    calls = (part for part in constant.walk() if isinstance(part, Call))
    return constant.has_parameters or not all(functions.is_pure(call.name) for call in calls)


def _is_typed_by_types(call: Call) -> bool:
    """Whether its parameters' values cannot change its type. Those of `tiny + $1` can."""
    adapts = any(type(arg) is Literal and arg.bare and arg.type.bounds for arg in call.args)
    return call.name in _TYPED_BY_TYPES and not adapts


def _type_key(arg: Scalar) -> Hashable:
    if not is_constant(arg):
        return arg.type
    return (constant_sql(arg),) if arg.has_parameters else arg


def _error(error: duckdb.Error) -> Error:
    return (Cancelled if isinstance(error, duckdb.InterruptException) else QueryError)(str(error))


def outer_name(column: Column) -> str:
    return f"#{column.id}"
