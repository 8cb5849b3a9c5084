"""Simplify conditions, and find what they imply. Here null counts as false."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.properties import Columns
from thalweg.algebra.scalars import (
    COMPARISONS,
    FALSE,
    TRUE,
    Call,
    Column,
    Literal,
    Scalar,
    all_of,
    any_of,
    conjuncts,
    is_call,
    operands_of,
    predicate,
)
from thalweg.algebra.types import Family
from thalweg.cancellation import checkpoint
from thalweg.optimizer.normalize.respelling import respelled
from thalweg.recursion import recursive

_NEGATIONS = {"=": "<>", "<": ">=", ">": "<=", "is null": "is not null"}
_NEGATIONS |= {negation: name for name, negation in _NEGATIONS.items()}
_PLAIN = (Family.TEXT, Family.INTEGER)
_MAX_COPIED_NODES = 200


def movable(scalar: Scalar) -> bool:
    """Whether it may be evaluated on other rows, or more often, than it was written for."""
    return not (scalar.volatile or scalar.fallible)


def small(scalar: Scalar) -> bool:
    """Whether it is worth copying. Copies of copies would otherwise grow without bound."""
    return not any(True for _ in islice(scalar.walk(), _MAX_COPIED_NODES, None))


def simplified(conditions: Iterable[Scalar]) -> list[Scalar]:
    """Equivalent conjuncts, without repeats."""
    terms = [term for condition in conditions for term in _simplify(condition)]
    if FALSE in terms:
        return [FALSE]
    return terms if any(term.volatile for term in terms) else list(dict.fromkeys(terms))


@recursive
def _simplify(condition: Scalar) -> list[Scalar]:
    checkpoint()
    if type(condition) is Literal:
        if condition.value is None or condition.value is False:
            return [FALSE]
        return [] if condition.value is True else [condition]
    if type(condition) is not Call:
        return [condition]
    name, args = condition.name, condition.args
    if name == "and":
        return simplified(args)
    if name == "not" and (negated := _negate(args[0])) is not None:
        return _simplify(negated)
    if not condition.volatile and (plainer := respelled(condition)) is not None:
        return _simplify(plainer)
    if name == "or" and condition.fallible:  # it may not be, once its branches are respelled
        branches = [all_of(_simplify(branch)) for branch in args]
        condition = any_of(branches) if all(map(movable, branches)) else condition
    if not movable(condition):
        return [condition]
    if name == "case" and args[1] == TRUE and all(map(_is_never_true, (*args[3::2], args[-1]))):
        return _simplify(args[0])  # as `(a, b) IN (SELECT ...)` is spelled
    if name == "or":
        return _simplify_alternatives(operands_of("or", condition))
    if name in COMPARISONS and type(first := args[0]) is Literal:
        if type(second := args[1]) is not Literal:
            return [predicate(COMPARISONS[name], second, first)]
        # Left when a column is replaced by its definition, as in each branch of a union.
        if name == "=" and first.type.family in _PLAIN and interchangeable(first.type, second.type):
            return [] if first.value == second.value and first.value is not None else [FALSE]
    return [condition]


def _is_never_true(result: Scalar) -> bool:
    return type(result) is Literal and (result.value is None or result.value is False)


def _negate(condition: Scalar) -> Scalar | None:
    if type(condition) is not Call or not movable(condition):
        return None
    name, args = condition.name, condition.args
    if any(arg.type.family is Family.OTHER for arg in args):
        return None
    if name in _NEGATIONS:
        return predicate(_NEGATIONS[name], *args)
    if name in ("not", "and", "or") and all(arg.type.family is Family.BOOLEAN for arg in args):
        if name == "not":
            return args[0]
        return predicate("or" if name == "and" else "and", *[predicate("not", a) for a in args])
    return None


def _simplify_alternatives(alternatives: Iterable[Scalar]) -> list[Scalar]:
    """`(a AND b) OR (a AND c)` is `a AND (b OR c)`, which frees join conditions."""
    branches = [terms for terms in map(_simplify, alternatives) if terms != [FALSE]]
    if not branches:
        return [FALSE]
    shared = set(branches[0]).intersection(*branches[1:])
    common = [term for term in branches[0] if term in shared]
    remainders = [[term for term in branch if term not in shared] for branch in branches]
    if not all(remainders):
        return common
    return [*common, _either([all_of(terms) for terms in remainders])]


def _either(alternatives: list[Scalar]) -> Scalar:
    """Their disjunction. `x = 1 OR x IN (2, 3)` becomes `x IN (1, 2, 3)`."""
    alternatives = list(dict.fromkeys(alternatives))
    operand = alternatives[0].args[0] if alternatives[0].args else None
    if len(alternatives) > 1 and all(
        (is_call(alternative, "=") or is_call(alternative, "in"))
        and alternative.args[0] == operand
        and all(_constant_like(value, alternative.args[0]) for value in alternative.args[1:])
        for alternative in alternatives
    ):
        values = dict.fromkeys(value for option in alternatives for value in option.args[1:])
        return predicate("in", alternatives[0].args[0], *values)
    return any_of(alternatives)


def _constant_like(value: Scalar, operand: Scalar) -> bool:
    family = operand.type.family
    return type(value) is Literal and value.type.family is family and family is not Family.OTHER


def plain_equalities(conditions: Iterable[Scalar], not_null: Columns) -> list[Scalar]:
    """Where one side is never null, IS NOT DISTINCT FROM is an equality, which can be a key."""
    return [
        predicate("=", *c.args)
        if is_call(c, "is not distinct from") and movable(c) and not not_null.isdisjoint(c.args)
        else c
        for c in conditions
    ]


def without_null_tests(condition: Scalar, not_null: Columns) -> Scalar:
    """`id > 5 OR id IS NULL` becomes `id > 5 OR false`, if `id` is one of these columns."""
    if is_call(condition, "or") or is_call(condition, "and"):
        return condition.with_args([without_null_tests(arg, not_null) for arg in condition.args])
    if is_call(condition, "is null") and condition.args[0] in not_null:
        return FALSE
    return condition


def implied_on(condition: Scalar, columns: Columns) -> Iterator[Scalar]:
    """What a disjunction implies of some columns alone, if each of its branches says something.

    `(a.x = 1 AND b.y = 2) OR (a.x = 3 AND b.y = 4)` implies `a.x IN (1, 3)` of the columns of `a`.
    """
    if is_call(condition, "or") and not condition.columns.isdisjoint(columns):
        branches = [
            [term for term in conjuncts(branch) if term.columns and term.columns <= columns]
            for branch in condition.args
        ]
        if all(branches):
            yield from _simplify_alternatives(map(all_of, branches))


def restricted_column(condition: Scalar) -> Column | None:
    """The column that a condition compares with constants. It holds for any equal column too."""
    if type(condition) is Call and (condition.name in COMPARISONS or condition.name == "in"):
        column, *values = condition.args
        if type(column) is Column and all(_constant_like(value, column) for value in values):
            return column
    return None
