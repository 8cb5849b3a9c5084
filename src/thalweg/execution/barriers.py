"""Keep DuckDB from moving what can fail onto more rows than the plan gives it.

DuckDB optimizes a fragment again, and pushes every condition below the joins. On its own tables it
then often skips the bad rows by luck, through filters that it derives while it runs. In

    SELECT * FROM notes JOIN numeric_notes USING (id) WHERE notes.body::INT > 5

the plan casts only the rows that the join keeps. DuckDB would cast every note, and fail on a word.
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
    Scan,
    SetKind,
    SetOperation,
    Subquery,
    projected,
    walk,
)
from thalweg.algebra.scalars import (
    TRUE,
    Column,
    Predicates,
    Recheck,
    Scalar,
    Verbatim,
    only_if,
    predicate,
)
from thalweg.algebra.types import BIGINT, BOOLEAN
from thalweg.engines.sql.writing.splitting import source_of_rows
from thalweg.recursion import recursive

_ALWAYS = Verbatim("(current_query() IS NOT NULL)", (), BOOLEAN, volatile=True)


@recursive
def with_barriers(relation: Relation, tested: bool = False, exposed: bool = False) -> Relation:
    """`tested`: a condition stands above. `exposed`: so does a correlated scalar that can fail."""
    assert isinstance(relation, Operator)
    fallible = any(scalar.fallible for scalar in relation.scalars())
    exposed = bool(relation.props.outer) and (exposed or fallible or isinstance(relation, Opaque))
    testing = tested or isinstance(relation, Filter | Join | Subquery)
    guarded = fallible and tested and any(map(_drops_rows, walk(relation)))
    inputs = [with_barriers(input, testing, exposed) for input in relation.inputs]
    if fallible and (_waits_for_joins(relation) or _filters_difference(relation)):
        inputs[0] = Limit(inputs[0], (), None)  # nothing is pushed through a limit
    match relation := relation.with_inputs(inputs):
        case Filter() if exposed:
            return relation.replace(predicates=_kept_correlated(relation.predicates, relation))
        case Join() if exposed:
            return relation.replace(conditions=_kept_correlated(relation.conditions, relation))
        case Project():
            relation = relation.map_scalars(_fixed) if guarded else relation
            return relation.map_scalars(_disguised) if relation.props.outer else relation
        case Aggregate(sets=None) if guarded:
            keys = [(column, _fixed(key)) for column, key in relation.keys if key.fallible]
            plain = [(column, column if key.fallible else key) for column, key in relation.keys]
            return relation.replace(input=projected(relation.input, keys), keys=tuple(plain))
    return relation


def _drops_rows(relation: Relation) -> bool:
    return isinstance(relation, Filter | Join) or (
        isinstance(relation, Scan) and bool(relation.predicates)
    )


def _waits_for_joins(operator: Operator) -> bool:
    if isinstance(operator, Filter):
        waits = any(type(condition) is Recheck for condition in operator.predicates)
    else:
        waits = isinstance(operator, Join) and operator.kind is not JoinKind.INNER
    return waits and operator.inputs[0].props.joined > 1


def _filters_difference(operator: Operator) -> bool:
    """A filter above EXCEPT or INTERSECT would be tried on every row of both sides."""
    below = source_of_rows(operator)
    differs = isinstance(below, SetOperation) and below.kind is not SetKind.UNION_ALL
    return differs and isinstance(operator, Filter)


def _fixed(scalar: Scalar) -> Scalar:
    """DuckDB copies no volatile value into the conditions that it pushes down."""
    return only_if([_ALWAYS], scalar) if scalar.fallible else scalar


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
