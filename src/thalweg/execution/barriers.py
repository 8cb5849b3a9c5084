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
    Operator,
    Project,
    Relation,
    Subquery,
    map_inputs,
)
from thalweg.algebra.scalars import TRUE, Column, Predicates, Recheck, Scalar, only_if, predicate
from thalweg.algebra.types import BIGINT


def with_barriers(relation: Relation, tested: bool = False, exposed: bool = False) -> Relation:
    """`tested`: a condition stands above. `exposed`: so does a correlated scalar that can fail."""
    assert isinstance(relation, Operator)
    fallible = [scalar for scalar in relation.scalars() if scalar.fallible]
    pinned = bool(fallible) and (
        (isinstance(relation, Project) and tested)
        or (
            isinstance(relation, Aggregate) and tested and any(k.fallible for _, k in relation.keys)
        )
        or (isinstance(relation, Join) and relation.kind is not JoinKind.INNER)
        or any(type(scalar) is Recheck for scalar in fallible)
    )
    tested |= isinstance(relation, Filter | Join | Subquery)
    exposed = bool(relation.props.outer) and (exposed or bool(fallible))
    relation = map_inputs(relation, lambda input: with_barriers(input, tested, exposed))
    if exposed and isinstance(relation, Filter):
        relation = relation.replace(predicates=_kept_correlated(relation.predicates, relation))
    if exposed and isinstance(relation, Join):
        relation = relation.replace(conditions=_kept_correlated(relation.conditions, relation))
    if isinstance(relation, Project) and relation.props.outer:
        relation = relation.map_scalars(_disguised)
    if pinned and relation.inputs[0].props.joined > 1:
        first, *others = relation.inputs
        return relation.with_inputs([Limit(first, (), None), *others])
    return relation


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
