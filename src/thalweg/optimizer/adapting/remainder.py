"""What is left of a plan once some of its fragments have run, as a query again."""

from __future__ import annotations

from collections.abc import Mapping

from thalweg.algebra.plan import Computed, Step, Transfer
from thalweg.algebra.relations import (
    Filter,
    Materialize,
    Project,
    Read,
    Relation,
    Scan,
    Sort,
    With,
)
from thalweg.algebra.scalars import RuntimeFilter, SortKey, in_order
from thalweg.recursion import recursive


def remainder(root: Step, order: tuple[SortKey, ...], done: Mapping[Step, Computed]) -> Relation:
    """The plan's operators with no engines, transfers or keys, over reads of what is `done`.

    It gives the plan's rows, since a key filter may always be dropped. A fragment that keys have
    already reduced stays so, which is valid while the join that applies their condition is above.
    No operator is narrowed by `keep`, since normalizing may need a column that was pruned.
    """
    rest = _logical(root, done, order)
    return Sort(rest, order) if order else rest


@recursive
def _logical(step: Step, done: Mapping[Step, Computed], order: tuple[SortKey, ...]) -> Relation:
    """`order` is the query's, for as long as the operators above would pass it on."""
    operator = step.operator
    if step in done:
        columns = in_order(operator.props.columns)
        return Read(done[step].buffer, columns, columns)
    if isinstance(operator, Transfer | Materialize):
        return _logical(step.inputs[0], done, order)
    if isinstance(operator, Sort) and operator.order == order:
        return _logical(step.inputs[0], done, order)
    if isinstance(operator, Scan):
        own = [p for p in operator.predicates if not isinstance(p, RuntimeFilter)]
        return operator.replace(predicates=tuple(own), keep=None)
    passed_on = order if isinstance(operator, Filter | Project) else ()
    inputs = [_logical(input, done, passed_on) for input in step.inputs]
    if isinstance(operator, With) and _is_read_of(inputs[0], operator):
        return inputs[1]
    return (operator.with_inputs(inputs) if inputs else operator).replace(keep=None)


def _is_read_of(relation: Relation, shared: With) -> bool:
    return isinstance(relation, Read) and relation.buffer is shared.buffer
