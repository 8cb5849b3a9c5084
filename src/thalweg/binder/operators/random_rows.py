"""`ORDER BY random() LIMIT 10` and `WHERE random() < 0.01` are samples, which a source can draw."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

from thalweg.algebra.relations import Project, Relation, Scan, walk
from thalweg.algebra.samples import SampleClause
from thalweg.algebra.scalars import Literal, Scalar, columns_of, in_order, is_call
from thalweg.algebra.tables import LOCAL
from thalweg.binder.operators.opaque import OpaqueBuilder
from thalweg.binder.scope import BoundQuery, Context


def first_at_random(bound: BoundQuery, rows: int, context: Context) -> Relation:
    """The query's relation. If its order is random, that has only so many rows to begin with."""
    project, keys = bound.relation, [key.column for key in bound.order]
    # The keys of the first rows are the least of all, which shows if they are selected.
    if not isinstance(project, Project) or len(keys) != 1 or keys[0] in bound.columns:
        return project
    key = dict(project.assignments).get(keys[0])
    if key is None or not is_call(key, "random") or not _may_sample(project):
        return project
    clause = SampleClause("reservoir", rows, is_percentage=False)
    return project.replace(input=_sampled(project.input, clause, context))


def chance_among(terms: Sequence[Scalar], rows: Relation) -> Scalar | None:
    """The only volatile term of a WHERE clause, if all it does is keep a share of the rows."""
    volatile = [term for term in terms if term.volatile]
    if len(volatile) != 1 or _share_kept(volatile[0]) is None or not _may_sample(rows):
        return None
    # In a correlated subquery, it is drawn again for each outer row.
    return volatile[0] if columns_of(terms) <= rows.props.columns else None


def kept_by_chance(rows: Relation, chance: Scalar, context: Context) -> Relation:
    share = _share_kept(chance)
    assert share is not None
    return _sampled(rows, SampleClause("bernoulli", 100 * share, is_percentage=True), context)


def _share_kept(term: Scalar) -> float | None:
    if not (is_call(term, "<") or is_call(term, "<=")) or not is_call(term.args[0], "random"):
        return None
    bound = term.args[1]
    if type(bound) is Literal and isinstance(bound.value, float | Decimal) and 0 < bound.value < 1:
        return float(bound.value)
    return None


def _may_sample(rows: Relation) -> bool:
    scans = (node for node in walk(rows) if isinstance(node, Scan))
    return not rows.props.outer and any(scan.table.engine != LOCAL for scan in scans)


def _sampled(rows: Relation, clause: SampleClause, context: Context) -> Relation:
    """With the same columns, since scalars that read them have been bound already."""
    builder, columns = OpaqueBuilder(context, volatile=True), in_order(rows.props.columns)
    sql = f"SELECT * FROM {builder.numbered(rows, columns)} USING SAMPLE {clause}"
    builder.carry({column: column for column in columns})
    return builder.build("sample", sql, columns).replace(sample=clause)
