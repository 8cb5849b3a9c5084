"""A NUMERIC of any precision may be NaN, which no DECIMAL holds.

The server takes it for the largest number. These checks fail where that would decide an answer.
`WHERE price > 10` would keep a row whose price is NaN, so it is sent as

    price > 10 AND (price IS DISTINCT FROM 'NaN' OR <a cast that fails, naming the column>)

`WHERE price < 10` drops that row, and is sent as it is.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from thalweg.algebra.relations import Aggregate, Limit, Project, Relation, SetOperation, Sort, walk
from thalweg.algebra.scalars import Call, Column, Scalar, in_order
from thalweg.algebra.types import Family
from thalweg.engines.postgres.catalog.fields import field_of
from thalweg.engines.postgres.conversion_errors import Place, failure
from thalweg.engines.sql.dialect.dialect import Scope


def unless_nan(operand: Scalar, witness: str, value: str) -> str:
    """SQL that gives `value`, but fails if `witness` shows that the operand was NaN."""
    fails = _failure(operand.columns, "numeric")
    if fails is None or operand.type.family is not Family.DECIMAL:
        return value
    return f"(CASE WHEN {witness} = 'NaN' THEN {fails.format(witness)} ELSE {value} END)"


def nan_guards(predicate: Scalar, scope: Scope) -> Iterator[str]:
    """Conditions that fail on a row which the predicate would let by for its NaN."""
    if type(predicate) is Call and predicate.name in ("<", "<=", "=", "in", "is null"):
        operand, *others = predicate.args
        if type(operand) is Column and not any(other.columns for other in others):
            return
    for column in in_order(predicate.columns):
        if guard := _guard([column]):
            yield guard.format(scope.values[column])


def sort_guards(operator: Limit | Sort) -> dict[Column, str]:
    """For each sort key that may be NaN, a template of a condition that fails if it is."""
    keys = (key.column for key in operator.order if key.column.type.family is Family.DECIMAL)
    return {key: guard for key in keys if (guard := _guard(_origins(key, operator.input)))}


def _origins(column: Column, relation: Relation) -> set[Column]:
    """The columns whose NaN would reach this one. An aggregate checks its own operand."""
    made_of: dict[Column, Iterable[Column]] = {}
    for node in walk(relation):
        if isinstance(node, Project | Aggregate):
            assignments = node.assignments if isinstance(node, Project) else node.keys
            made_of |= {made: scalar.columns for made, scalar in assignments}
        elif isinstance(node, SetOperation):
            made_of |= zip(node.columns, zip(*node.branches, strict=True), strict=True)
    found, pending = {column}, [column]
    while pending:
        new = set(made_of.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def _guard(columns: Iterable[Column]) -> str | None:
    fails = _failure(columns, "bool")
    return fails and f"({{0}} IS DISTINCT FROM 'NaN' OR {fails})"


def _failure(columns: Iterable[Column], result: str) -> str | None:
    """A template that blames those of the columns that are read unchecked, if there are any."""
    fields = filter(None, map(field_of, in_order(frozenset(columns))))
    suspects = [f for f in fields if f.type.family is Family.DECIMAL and f.read == "{0}"]
    if not suspects:
        return None
    names = dict.fromkeys(field.name for field in suspects)
    return failure(Place(suspects[0].table, " or ".join(names)), suspects[0].type, result)
