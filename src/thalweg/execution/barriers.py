"""Keep DuckDB from moving what can fail onto more rows than the plan gives it.

DuckDB optimizes a fragment again, and pushes every condition below the joins. On its own tables it
then often skips the bad rows by luck, through filters that it derives while it runs.
"""

from __future__ import annotations

from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Opaque,
    Operator,
    Project,
    Relation,
    Subquery,
)
from thalweg.algebra.scalars import TRUE, Column, Predicates, Recheck, Scalar, only_if, predicate
from thalweg.algebra.types import BIGINT


def with_barriers(relation: Relation, tested: bool = False, exposed: bool = False) -> Relation:
    """`tested`: a condition stands above. `exposed`: so does a correlated scalar that can fail."""
    assert isinstance(relation, Operator)
    fallible = any(scalar.fallible for scalar in relation.scalars())
    pinned = fallible and _would_sink(relation, tested) and relation.inputs[0].props.joined > 1
    tested |= isinstance(relation, Filter | Join | Subquery)
    exposed = bool(relation.props.outer) and (exposed or fallible or isinstance(relation, Opaque))
    inputs = [with_barriers(input, tested, exposed) for input in relation.inputs]
    if pinned:
        inputs[0] = Limit(inputs[0], (), None)  # nothing is pushed through a limit
    match relation := relation.with_inputs(inputs):
        case Filter() if exposed:
            return relation.replace(predicates=_kept_correlated(relation.predicates, relation))
        case Join() if exposed:
            return relation.replace(conditions=_kept_correlated(relation.conditions, relation))
        case Project() if relation.props.outer:
            return relation.map_scalars(_disguised)
    return relation


def _would_sink(operator: Operator, tested: bool) -> bool:
    """Whether DuckDB might evaluate the operator's scalars below the joins of its first input."""
    match operator:
        case Filter():
            return any(type(condition) is Recheck for condition in operator.predicates)
        case Join():
            return operator.kind is not JoinKind.INNER
        case Aggregate():
            return tested and any(key.fallible for _, key in operator.keys)
    return tested and isinstance(operator, Project)


def _disguised(scalar: Scalar) -> Scalar:
    """DuckDB has an internal error on several plain copies of a correlated count."""
    if type(scalar) is Column and scalar.type is BIGINT and scalar.field is None:
        return only_if([predicate("is not null", scalar)], scalar)
    return scalar


def _kept_correlated(conditions: Predicates, operator: Relation) -> Predicates:
    """DuckDB runs a subquery that only equalities tie for every key, asked for or not."""
    outer = operator.props.outer
    tied = [c for c in conditions if c.columns & outer and not (c.fallible or c.volatile)]
    return (*conditions, only_if(tied, TRUE)) if tied else conditions
