"""Reading one table in place of another that has the same rows."""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.relations import Project, Relation, Scan, filtered
from thalweg.algebra.scalars import Column, RuntimeFilter, Scalar
from thalweg.cascades import Pattern, rule
from thalweg.errors import QueryError
from thalweg.optimizer.context import Context


@rule(Pattern(Scan, when=lambda scan: not scan.owns_columns))
def read_own_columns(context: Context, scan: Scan) -> Iterator[Relation]:
    """Completes `scan.replace(table=copy)`, which is all that a rule has to offer.

    The copy may store a column with another collation, and its engine has another allow-list. So
    it is read into columns of its own, and sent only the conditions that it can test on those.
    """
    # Two tables that are offered for each other would otherwise be read in turn for ever.
    replaced = context.replaced_fields.get(scan.columns[0], ())
    if any(field in scan.table.fields for field in replaced):
        return
    own: dict[Column, Scalar] = {column: _own_column(scan, column) for column in scan.columns}
    sent, left_over = [], []
    for predicate in scan.predicates:
        renamed = predicate.substitute(own)
        if context.sites.evaluates(scan.table.engine, renamed):
            sent.append(renamed)
        elif not isinstance(predicate, RuntimeFilter):  # which the join above applies again
            left_over.append(renamed)
    columns = tuple([column for column in own.values() if type(column) is Column])
    context.replaced_fields |= dict.fromkeys(columns, (*replaced, scan.columns[0].field))
    outputs = tuple(
        [(column, own[column]) for column in scan.columns if column in scan.props.columns]
    )
    rows = filtered(Scan(scan.table, columns, tuple(sent)), left_over)
    yield Project(rows, outputs, keep=scan.props.columns)


def _own_column(scan: Scan, column: Column) -> Column:
    assert column.field is not None
    name = column.field.name
    for field in scan.table.fields:
        if field.name.lower() == name.lower() and field.type is column.type:
            return Column(column.name, column.type, field)
    raise QueryError(f"A rule offered {scan.table.name}, which has no {column.type} column {name}")
