"""Scalar expressions. They are immutable, compare by structure and hash in constant time.

A `Call` is named by its lower-case DuckDB function, or by one of these:

    = <> < <= > >=   is distinct from   is not distinct from   is null   is not null
    and  or          any number of arguments            not
    in               the operand, then the list         like  ilike   (no escape character)
    + - * / // % ||  two arguments                      negate
    case             when, then, ..., else              cast  try_cast   (to the call's type)

BETWEEN, NOT IN, NOT LIKE and simple CASE are spelled with those, and `extract(year FROM x)` is
`year(x)`. Any other syntax is `Verbatim`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple, Self

from thalweg.algebra.tables import Field
from thalweg.algebra.types import BOOLEAN, SqlType

NO_COLUMNS: frozenset[Column] = frozenset()
_DEEP = 30  # levels of calls; comparing one level takes about four frames


class Scalar:
    __slots__ = ("args", "columns", "fallible", "type", "volatile")

    type: SqlType
    args: tuple[Scalar, ...]
    columns: frozenset[Column]
    depth = 0  # of the calls in it
    has_parameters = False
    volatile: bool  # may differ between two evaluations: never duplicated or moved
    fallible: bool  # may raise on some value: never moved onto more rows

    def with_args(self, args: Sequence[Scalar]) -> Scalar:
        return self

    def substitute(self, replacements: Mapping[Column, Scalar]) -> Scalar:
        if self.columns.isdisjoint(replacements):
            return self
        return self.with_args([arg.substitute(replacements) for arg in self.args])

    def walk(self) -> Iterator[Scalar]:
        pending = [self]
        while pending:
            yield (scalar := pending.pop())
            pending.extend(scalar.args)


class Column(Scalar):
    """A column of the query, equal only to itself. Its name is for people."""

    __slots__ = ("field", "id", "name")
    _ids = count()

    def __init__(self, name: str, type: SqlType, field: Field | None = None) -> None:
        self.id = next(self._ids)
        self.name = name
        self.field = field  # what a scan reads into it
        self.type = type
        self.args = ()
        self.columns = frozenset((self,))
        self.volatile = self.fallible = False

    def substitute(self, replacements: Mapping[Column, Scalar]) -> Scalar:
        return replacements.get(self, self)

    def __repr__(self) -> str:
        return self.name


class _Value(Scalar):
    """A scalar that equals any other with the same key."""

    __slots__ = ("_hash", "_key")

    def _identify(self, key: Hashable) -> None:
        self._key = key
        self._hash = hash(key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if type(other) is not type(self) or self._hash != other._hash:
            return False
        return self._key == other._key if self.depth < _DEEP else _deep_calls_equal(self, other)


def _deep_calls_equal(first: Scalar, second: Scalar) -> bool:
    """Comparing their keys would recurse, and might pass Python's limit."""
    pending = [(first, second)]
    while pending:
        one, other = pending.pop()
        if one is other:
            continue
        if isinstance(one, Call) and type(other) is type(one) and one.depth >= _DEEP:
            alike = (one.name, one.type, one.detail) == (other.name, other.type, other.detail)
            if not alike or len(one.args) != len(other.args):
                return False
            pending += zip(one.args, other.args, strict=True)
        elif one != other:
            return False
    return True


class Interval(NamedTuple):
    months: int
    days: int
    microseconds: int


class Parameter:
    """The place of a value that may be another when a plan is reused. See `parameters.py`."""

    __slots__ = ("is_pinned",)

    def __init__(self) -> None:
        self.is_pinned = False  # the plan relies on its value


READS_FREELY = ContextVar("reads_freely", default=False)
"""Whether a parameter's value can be read without pinning it."""


class Literal(_Value):
    """A constant: None, bool, int, Decimal, float, str, bytes, UUID, Interval, or a finite date,
    time or datetime (aware for TIMESTAMPTZ).

    A *bare* literal is a string, integer or NULL as the user typed it, whose type DuckDB adapts
    to its surroundings. It stays where it was written: a column is never defined as one.

    One that has a `parameter` equals only itself, since others may not always have its value.
    """

    __slots__ = ("_value", "bare", "has_parameters", "parameter")

    def __init__(
        self, value: Any, type: SqlType, bare: bool = False, parameter: Parameter | None = None
    ) -> None:
        self._value = value
        self.bare = bare
        self.type = type
        self.parameter = parameter
        self.has_parameters = parameter is not None
        self.args = ()
        self.columns = NO_COLUMNS
        self.volatile = self.fallible = False
        # Python holds 0.0 equal to -0.0, and NaN unequal to itself.
        identity = repr(value) if isinstance(value, float) else value
        self._identify(parameter or (identity, type, bare))

    @property
    def value(self) -> Any:
        if self.parameter is not None and not READS_FREELY.get():
            self.parameter.is_pinned = True
        return self._value

    @property
    def is_null(self) -> bool:
        """Unlike a look at its value, this pins no parameter."""
        return self._value is None

    def __repr__(self) -> str:
        return repr(self.value) if isinstance(self.value, str) else str(self.value)


class Call(_Value):
    """A function or operator. The two flags describe the function itself, not its arguments."""

    __slots__ = ("_flags", "depth", "detail", "has_parameters", "name")

    def __init__(
        self,
        name: str,
        args: Sequence[Scalar],
        type: SqlType,
        *,
        volatile: bool = False,
        fallible: bool = False,
        detail: Any = None,
    ) -> None:
        self.name = name
        self.args = args = tuple(args)
        self.type = type
        self.detail = detail  # what a subclass adds to its identity
        self._flags = volatile, fallible
        columns, depth, has_parameters = NO_COLUMNS, 0, False
        for arg in args:
            if arg.depth > depth:
                depth = arg.depth
            if arg.columns:
                columns = columns | arg.columns if columns else arg.columns
            volatile |= arg.volatile
            fallible |= arg.fallible
            has_parameters |= arg.has_parameters
        self.has_parameters = has_parameters
        self.columns = columns
        self.depth = depth + 1
        self.volatile = volatile
        self.fallible = fallible
        self._identify((name, args, type, detail))

    def with_args(self, args: Sequence[Scalar]) -> Self:
        volatile, fallible = self._flags
        return type(self)(
            self.name, args, self.type, volatile=volatile, fallible=fallible, detail=self.detail
        )

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.args))})"


class AggregateCall(Call):
    """An aggregate whose result does not depend on row order, but for ties in the `PICKING` ones.

    `count(*)` is `count` of nothing.

    Its `detail` is true for DISTINCT. One with FILTER or ORDER BY is `Verbatim`, unless the
    filter can become a CASE around its argument.
    """

    __slots__ = ()

    @property
    def distinct(self) -> bool:
        return bool(self.detail)


class Verbatim(Call):
    """DuckDB syntax that is not modelled. Its name is a `str.format` template over its args."""

    __slots__ = ()


class Attempt(Verbatim):
    """A condition that counts as true on the rows where it would fail."""

    __slots__ = ()

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fallible = False

    @classmethod
    def of(cls, condition: Scalar) -> Attempt:
        return cls("(try({} IS TRUE) IS NOT FALSE)", (condition,), BOOLEAN)


class Recheck(Verbatim):
    """A condition of which a looser copy stands below. It is there to raise its errors."""

    __slots__ = ()

    @classmethod
    def of(cls, condition: Scalar) -> Recheck:
        return cls("{}", (condition,), BOOLEAN)


class Buffer:
    """Rows that are computed once and read by any number of consumers."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


class KeySet(NamedTuple):
    """The distinct values of `keys`, without nulls, over a buffer."""

    buffer: Buffer
    keys: tuple[Scalar, ...]


class RuntimeFilter(Call):
    """A scan's test against values that the plan computes first.

    A join above applies the condition again, so it may let more rows through, or be dropped.
    """

    __slots__ = ()


class KeySetFilter(RuntimeFilter):
    """A test against one key set, which is its `detail`."""

    __slots__ = ()

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.has_parameters |= any(key.has_parameters for key in self.key_set.keys)

    @property
    def key_set(self) -> KeySet:
        key_set: KeySet = self.detail
        return key_set


class KeyFilter(KeySetFilter):
    """True where the args are among the keys."""

    __slots__ = ()


class SortKey(NamedTuple):
    column: Column
    descending: bool = False
    nulls_first: bool = False


Assignments = tuple[tuple[Column, Scalar], ...]
Predicates = tuple[Scalar, ...]
"""Conditions that must all be true."""

TRUE = Literal(True, BOOLEAN)
FALSE = Literal(False, BOOLEAN)
COMPARISONS = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
"""Each comparison, and the one that means the same with its arguments swapped."""

VARIANCES = frozenset({"var_samp", "var_pop", "stddev_samp", "stddev_pop"})
PICKING = frozenset({"arg_max", "arg_min", "any_value"})
"""The aggregates that may pick any of several rows. Of sorted rows, DuckDB picks the first."""

_by_id: Callable[[Column], int] = attrgetter("id")


def in_order(columns: Iterable[Column]) -> tuple[Column, ...]:
    """Columns in the order they were made, so that no plan depends on the order of a set."""
    return tuple(sorted(columns, key=_by_id))


def columns_of(scalars: Iterable[Scalar]) -> frozenset[Column]:
    return NO_COLUMNS.union(*[scalar.columns for scalar in scalars])


def is_call(scalar: Scalar, name: str) -> bool:
    return type(scalar) is Call and scalar.name == name


def is_order_blind(call: Scalar) -> bool:
    """Whether an aggregate gives the same result in whatever order its rows come."""
    return isinstance(call, AggregateCall) and call.name not in PICKING


def fixed_length(scalar: Scalar) -> int | None:
    """The microseconds of a constant interval that is positive and has no months."""
    interval = scalar.value if type(scalar) is Literal else None
    if type(interval) is not Interval or interval.months or min(interval) < 0:
        return None
    return interval.days * 86_400_000_000 + interval.microseconds or None


def predicate(name: str, *args: Scalar) -> Call:
    return Call(name, args, BOOLEAN)


def operands_of(name: str, scalar: Scalar) -> Predicates:
    """The terms of nested ANDs or ORs."""
    if not is_call(scalar, name):
        return (scalar,)
    return tuple(term for arg in scalar.args for term in operands_of(name, arg))


def conjuncts(scalar: Scalar) -> Predicates:
    return operands_of("and", scalar)


def all_of(terms: Sequence[Scalar]) -> Scalar:
    if not terms:
        return TRUE
    return predicate("and", *terms) if len(terms) > 1 else terms[0]


def any_of(terms: Sequence[Scalar]) -> Scalar:
    if not terms:
        return FALSE
    return predicate("or", *terms) if len(terms) > 1 else terms[0]


def only_if(conditions: Sequence[Scalar], scalar: Scalar) -> Scalar:
    """The scalar where the conditions hold. Elsewhere it is null, and is not evaluated."""
    if not conditions:
        return scalar
    return Call("case", (all_of(conditions), scalar, Literal(None, scalar.type)), scalar.type)
