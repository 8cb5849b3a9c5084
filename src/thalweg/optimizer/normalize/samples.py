"""Turn a sample of a source's rows into an operator that the source can run."""

from __future__ import annotations

from thalweg.algebra.relations import Filter, Opaque, Project, Relation, Sample, Scan, walk
from thalweg.algebra.scalars import Column
from thalweg.algebra.tables import LOCAL, Field
from thalweg.algebra.types import BIGINT
from thalweg.optimizer.sites import Sites
from thalweg.optimizer.tuning import SEEDED_SAMPLE_ROWS
from thalweg.recursion import recursive


def modelled_sample(opaque: Opaque, sites: Sites) -> Opaque:
    """What is left of the opaque operator passes its rows on.

    It keeps whatever stands above out of the source, which might draw again for each row of a join.
    """
    assert opaque.sample is not None
    (rows,) = opaque.operands
    is_remote = any(isinstance(node, Scan) and node.table.engine != LOCAL for node in walk(rows))
    if not (sites.pushes and is_remote) or rows.props.outer:
        return opaque
    keyed = (rows, ()) if opaque.sample.seed is None else _with_key(rows)
    if keyed is None:
        return opaque
    sample = Sample(keyed[0], opaque.sample, keyed[1])
    return opaque.replace(operands=(sample,), template="SELECT * FROM {0}", sample=None)


@recursive
def _with_key(rows: Relation) -> tuple[Relation, tuple[Column, ...]] | None:
    """The rows of one large table with its key of integers, from which a seed makes each draw."""
    if isinstance(rows, Filter | Project):
        below = _with_key(rows.input)
        return below and (rows.with_inputs([below[0]]), below[1])
    if not isinstance(rows, Scan) or rows.table.rows < SEEDED_SAMPLE_ROWS:
        return None
    fields = {field.name: field for field in rows.table.fields if _can_seed(field)}
    key = next((key for key in rows.table.keys if fields.keys() >= set(key)), None)
    if key is None:
        return None
    scanned = {column.field: column for column in rows.columns}
    columns = [scanned.get(fields[n]) or Column(n, fields[n].type, fields[n]) for n in key]
    return rows.replace(columns=tuple(dict.fromkeys([*rows.columns, *columns]))), tuple(columns)


def _can_seed(field: Field) -> bool:
    bounds = field.type.bounds
    assert BIGINT.bounds is not None
    return not field.nullable and bounds is not None and bounds[-1] in BIGINT.bounds
