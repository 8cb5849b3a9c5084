"""What planning did with the values of a statement's parameters, so that its plan can be reused.

A statement is planned with its real values, each a `Literal` that carries a `Parameter`. Code
that reads such a value *pins* it, and the plan then serves only that value. That is always right,
so most code need not know of parameters. Three kinds of reading leave a value free:

    `replayed`        computes constants from it, and is run again for each new value
    `reads_freely`    uses it only in ways on which no result depends, as an estimate does
    `require`         leaves a test that each new value must pass

A parameter is never null or a boolean, and keeps its type, so those may be relied on.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

from thalweg.algebra.relations import Relation, map_inputs
from thalweg.algebra.runtime_filters import filter_by, pairs_of
from thalweg.algebra.scalars import READS_FREELY, Call, KeySetFilter, Literal, Parameter, Scalar
from thalweg.recursion import recursive

P = ParamSpec("P")
T = TypeVar("T")

Values = Mapping[Parameter, Literal]
"""An ordinary literal for each parameter."""


class Derivation(NamedTuple):
    """A call that planning made. The constants that it computed are parameters in its `outcome`."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    outcome: Any
    asks_oracle: bool  # which is then the function's first argument


class Requirement(NamedTuple):
    test: Callable[..., bool]
    arguments: tuple[Any, ...]
    least_cost: float  # estimated seconds; a cheaper plan would not repay the test


class Trace:
    """The record of one statement's planning."""

    def __init__(self) -> None:
        self.values: dict[Parameter, Literal] = {}  # those that it is planned with
        self.given: dict[str, Scalar] = {}  # the user's parameters, by key
        self.derivations: dict[Hashable, Derivation] = {}  # each after those that it reads
        self.requirements: dict[Hashable, Requirement] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def give(self, key: str, constant: Scalar) -> None:
        self.given[key] = self._with_parameters(constant, {})

    def derive(
        self, function: Callable[..., T], arguments: tuple[Any, ...], oracle: object = None
    ) -> T:
        """Call a function on ordinary literals. Equal calls give the very same parameters."""
        if (key := (function, arguments)) not in self.derivations:
            plain = substituted(arguments, self.values)
            outcome = function(*plain) if oracle is None else function(oracle, *plain)
            passed_on = dict(zip(_literals(plain), _literals(arguments), strict=True))
            outcome = self._with_parameters(outcome, passed_on)
            self.derivations[key] = Derivation(function, arguments, outcome, oracle is not None)
        return cast("T", self.derivations[key].outcome)

    @recursive
    def _with_parameters(self, item: Any, passed_on: Mapping[Literal, Literal]) -> Any:
        """Each literal becomes a new parameter, unless it is one of the call's own arguments."""
        if type(item) is list:
            return [self._with_parameters(part, passed_on) for part in item]
        if isinstance(item, Call):
            return item.with_args([self._with_parameters(arg, passed_on) for arg in item.args])
        if type(item) is not Literal or not _may_vary(item):
            return item
        if item in passed_on:
            return passed_on[item]
        parameter = Parameter()
        self.values[parameter] = item
        return Literal(item.value, item.type, item.bare, parameter)


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)
current_trace = _current.get


def replayed(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a pure function of hashable arguments, such as one that casts a literal.

    If it gives scalars, a plan serves the values for which they differ only in their constants.
    Any other outcome must be the same again.
    """

    @wraps(function)
    def recorded(*arguments: P.args, **options: P.kwargs) -> T:
        trace = _current.get()
        if trace is None or options or not has_parameters(arguments) or READS_FREELY.get():
            return function(*arguments, **options)
        return trace.derive(function, arguments)

    return recorded


def reads_freely(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a function that may read parameters' values, since no result depends on its answer."""

    @wraps(function)
    def reading_freely(*arguments: P.args, **options: P.kwargs) -> T:
        token = READS_FREELY.set(True)
        try:
            return function(*arguments, **options)
        finally:
            READS_FREELY.reset(token)

    return reading_freely


def require(
    subject: Hashable, test: Callable[..., bool], *arguments: Any, least_cost: float = 0.0
) -> None:
    """Have the plan serve only values that pass a test. It replaces a like test of the subject."""
    if (trace := _current.get()) is not None:
        trace.requirements[test, subject] = Requirement(test, arguments, least_cost)


def has_parameters(item: object) -> bool:
    """Of a scalar, or of nested tuples."""
    if isinstance(item, Scalar):
        return item.has_parameters
    return isinstance(item, tuple) and any(map(has_parameters, item))


def substituted(item: T, values: Values) -> T:
    """A scalar, or nested tuples, with an ordinary literal in the place of each parameter."""
    return cast("T", _substituted(item, values))


def _substituted(item: Any, values: Values) -> Any:
    if type(item) is Literal:
        return item if item.parameter is None else values[item.parameter]
    if isinstance(item, Call):
        return _substituted_call(item, values) if item.has_parameters else item
    if isinstance(item, tuple):
        return tuple.__new__(type(item), [_substituted(part, values) for part in item])
    return item


@recursive
def _substituted_call(call: Call, values: Values) -> Call:
    if isinstance(call, KeySetFilter):
        return filter_by(_substituted(pairs_of(call), values), call.key_set.buffer)
    return call.with_args([_substituted(arg, values) for arg in call.args])


def fields_with_parameters(operator: Relation) -> dict[str, Any]:
    return {name: field for name, field in vars(operator).items() if has_parameters(field)}


@recursive
def substituted_relation(relation: Relation, values: Values) -> Relation:
    relation = map_inputs(relation, lambda input: substituted_relation(input, values))
    fields = fields_with_parameters(relation)
    changes = {name: substituted(field, values) for name, field in fields.items()}
    return relation.replace(**changes) if changes else relation


def unify(recorded: Any, actual: Any, values: dict[Parameter, Literal]) -> bool:
    """Whether a new outcome has the form of a recorded one. Its constants are added to `values`."""
    pending = [(recorded, actual)]
    while pending:
        old, new = pending.pop()
        if type(old) is not type(new):
            return False
        if type(old) is Literal and old.parameter is not None:
            is_alike = old.type is new.type and old.bare == new.bare and _may_vary(new)
            if not is_alike or values.setdefault(old.parameter, new) != new:
                return False
        elif isinstance(old, Call) and old.has_parameters:
            if (old.name, old.type, old.detail) != (new.name, new.type, new.detail):
                return False
            pending.append(([*old.args], [*new.args]))
        elif type(old) is list and len(old) == len(new):
            pending += zip(old, new, strict=True)
        elif old != new:
            return False
    return True


def _may_vary(literal: Literal) -> bool:
    """A null or a boolean changes the very form of a query, as in `$1 IS NULL OR x = $1`."""
    return literal.value is not None and type(literal.value) is not bool


def _literals(item: object) -> Iterator[Literal]:
    if isinstance(item, Scalar):
        yield from (part for part in item.walk() if type(part) is Literal)
    elif isinstance(item, tuple):
        for part in item:
            yield from _literals(part)
