"""Makes calls that are typed, flagged and folded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from thalweg.algebra import types
from thalweg.algebra.equality import element_type
from thalweg.algebra.parameters import replayed
from thalweg.algebra.scalars import FALSE, TRUE, Call, Interval, Literal, Scalar, Verbatim, is_call
from thalweg.algebra.types import Family, SqlType, sql_type
from thalweg.binder.scalars import functions
from thalweg.binder.scalars.functions import COMPARING, Trait
from thalweg.binder.scalars.literals import converted, with_fixed_type
from thalweg.binder.scalars.oracle import Oracle, is_collated, is_constant
from thalweg.binder.scalars.templates import escape
from thalweg.cancellation import checkpoint

C = TypeVar("C", bound=Call)

UNKNOWN = sql_type("UNKNOWN")
"""The type of whatever reads a lambda's parameter. Only the whole call is ever typed."""

_PREDICATES = COMPARING | {"and", "or", "not", "is null", "is not null"}
_OPERATORS = _PREDICATES | {"like", "ilike", "case", "negate", "+", "-", "*", "/", "//", "%", "||"}
_UNIFIED = frozenset({"case", "coalesce", "greatest", "least"})
_UNADAPTED = (Family.OTHER, Family.JSON, Family.NULL)
_FLOATING = (Family.FLOAT, Family.DOUBLE)
_EXACT = (Family.INTEGER, Family.DECIMAL)
_INTERVALS = {
    f"(INTERVAL ({{}}) {unit})": step
    for unit, step in {
        "year": (12, 0, 0),
        "month": (1, 0, 0),
        "week": (0, 7, 0),
        "day": (0, 1, 0),
        "hour": (0, 0, 3_600_000_000),
        "minute": (0, 0, 60_000_000),
    }.items()
}


class Calls:
    def __init__(self, oracle: Oracle) -> None:
        self.oracle = oracle

    def traits(self, name: str) -> Trait:
        known = functions.built_in().get(name)
        if known is None or name == "getvariable":
            return self.oracle.own_traits(name)
        return known

    def call(self, name: str, args: Sequence[Scalar]) -> Scalar:
        checkpoint()
        if name in ("is null", "is not null") and type(operand := args[0]) is Literal:
            return TRUE if operand.is_null == (name == "is null") else FALSE
        if name in COMPARING:
            args = self.aligned(args)
        volatile = name not in _OPERATORS and Trait.VOLATILE in self.traits(name)
        if _unknown(args):
            return Call(name, args, UNKNOWN, volatile=volatile)
        kind = types.BOOLEAN
        if name == "list_value" and len({arg.type for arg in args}) == 1:
            kind = self.oracle.type_of(Call(name, [_typical(args[0])], UNKNOWN))
        elif name not in _PREDICATES:
            kind = self.oracle.type_of(Call(name, args, UNKNOWN))
        if name in _UNIFIED and kind.family not in _UNADAPTED:
            args = [self.adapted(arg, kind) if _adapts(arg) else arg for arg in args]
        fallible = functions.can_raise(name, args)
        return self._folded(Call(name, args, kind, volatile=volatile, fallible=fallible))

    def verbatim(self, template: str, args: Sequence[Scalar], volatile: bool = False) -> Scalar:
        if template in _INTERVALS and (interval := _interval(template, args[0])):
            return interval
        counts_units = template in _INTERVALS and args[0].type.family is Family.INTEGER
        fallible = template != "({} glob {})" and not counts_units
        call = self.typed(Verbatim(template, args, UNKNOWN, volatile=volatile, fallible=fallible))
        if template.startswith("({} COLLATE ") and call.type is not UNKNOWN:
            return Verbatim(template, args, sql_type(f"VARCHAR{template[3:-1]}"))
        return self._folded(call)

    def typed(self, call: C) -> C:
        """The same call with its true type."""
        kind = UNKNOWN if _unknown(call.args) else self.oracle.type_of(call)
        call.type = kind  # nothing else holds it yet
        return call.with_args(call.args)

    def cast(self, scalar: Scalar, target: SqlType, name: str = "cast") -> Scalar:
        checkpoint()
        if scalar.type is target or (target is types.VARCHAR and is_collated(scalar.type)):
            return with_fixed_type(scalar)
        if type(scalar) is Literal and (exact := converted(scalar, target)):
            return exact
        if scalar.type is UNKNOWN:
            return Verbatim(f"{name}({{}} AS {escape(target.name)})", (scalar,), UNKNOWN)
        fallible = name == "cast" and not functions.widens(scalar.type, target)
        return self._folded(Call(name, (scalar,), target, fallible=fallible))

    def written_out(self, items: Scalar) -> Scalar:
        """A constant list, such as `string_split('a,b', ',')`, as a list of literals."""
        kind = element_type(items.type)
        if kind is None or not is_constant(items) or is_call(items, "list_value"):
            return items
        elements = self.oracle.elements(items, kind)
        if elements is None:
            return items
        if not elements and self.call("is null", (items,)) != FALSE:
            return items
        return Call("list_value", elements, items.type)

    def condition(self, scalar: Scalar) -> Scalar:
        return scalar if scalar.type is types.BOOLEAN else self.cast(scalar, types.BOOLEAN)

    def _folded(self, call: Call) -> Scalar:
        return self.oracle.fold(call) if is_constant(call) else call

    def aligned(self, args: Sequence[Scalar]) -> Sequence[Scalar]:
        """The operands of a comparison, with each literal in the others' type where it can be."""
        kinds = {arg.type for arg in args if type(arg) is not Literal}
        if len(kinds) != 1:
            return args
        (target,) = kinds
        if target.family in _UNADAPTED:
            return args
        literals = [arg for arg in args if type(arg) is Literal]
        aligned = [self.adapted(arg, target) for arg in args]
        # What cannot adapt decides the common type, in which the rest must then be read.
        if len(literals) > 1 and any(arg.type is not target for arg in aligned):
            lossy = target.family is Family.FLOAT or any(map(_is_string, literals))
            return args if lossy else aligned
        return aligned

    def adapted(self, scalar: Scalar, target: SqlType) -> Scalar:
        """A literal in the type of what it is compared with, if the outcome stays the same."""
        checkpoint()
        if type(scalar) is not Literal:
            return scalar
        source, family = scalar.type.family, target.family
        if source is Family.TEXT and not scalar.bare and family is not Family.TEXT:
            return scalar
        if exact := converted(scalar, target):
            return exact
        cast_by_duckdb = (
            source is Family.TEXT
            or (source in _EXACT and family in _FLOATING)
            or (source in (Family.DATE, Family.TIMESTAMP) and family is Family.TIMESTAMPTZ)
        )
        if cast_by_duckdb and type(value := self.cast(scalar, target)) is Literal:
            return value
        return scalar


def _unknown(args: Sequence[Scalar]) -> bool:
    return UNKNOWN in [arg.type for arg in args]


def _adapts(scalar: Scalar) -> bool:
    return type(scalar) is Literal and (scalar.bare or scalar.type.family is Family.INTEGER)


def _is_string(literal: Literal) -> bool:
    return literal.type.family in (Family.TEXT, Family.JSON) and not literal.is_null


def _typical(item: Scalar) -> Scalar:
    """A list's type follows from that of its items, so one answer serves all their values."""
    return Literal(None, item.type) if type(item) is Literal and not item.is_null else item


@replayed
def _interval(template: str, amount: Scalar) -> Literal | None:
    if type(amount) is not Literal or not (count := converted(amount, sql_type("SMALLINT"))):
        return None
    if count.value is None:
        return None
    return Literal(Interval(*[count.value * step for step in _INTERVALS[template]]), types.INTERVAL)
