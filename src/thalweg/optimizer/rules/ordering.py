"""Converter rules that deliver the query's order from a source, so that DuckDB need not sort.

    SELECT * FROM shop.orders ORDER BY id

If `shop` reads the index on `id`, the rows arrive in order and stream through to the reader.
"""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.relations import Filter, Project, Scan
from thalweg.algebra.scalars import RuntimeFilter
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Group, Pattern, change_traits, converter_rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.physical import Placed, ordered_traits
from thalweg.optimizer.rules.placement import is_remote_scan


@converter_rule(Pattern(Scan, when=is_remote_scan))
def scan_in_index_order(context: Context, scan: Scan) -> Iterator[Placed]:
    """Keys are sent in batches, each with an order of its own, so a reduced scan has none."""
    engine = scan.table.engine
    if not context.can_deliver_order(scan, engine):
        return
    is_reduced = any(isinstance(predicate, RuntimeFilter) for predicate in scan.predicates)
    has_index = context.sites.engines[engine].index_gives_order(scan.table, context.order)
    if has_index and not is_reduced:
        cost = context.costs.ordered_scan(scan, context.order)
        yield Placed((), scan, ordered_traits(engine, context.order), cost, "in index order")


@converter_rule((Filter, Project))
def keep_order(context: Context, operator: Filter | Project) -> Iterator[Placed]:
    """A filter or a projection passes on its input's order, in the source or in DuckDB."""
    input, sites = operator.input, context.sites
    assert type(input) is Group
    delivered = [member.traits for member in input.find().physical if member.traits.others]
    if not delivered or not context.order_columns <= operator.props.columns:
        return
    sources = {traits.convention.name: None for traits in delivered}
    for engine in {**sources, LOCAL: None}:
        if sites.runs(engine, operator):
            traits = ordered_traits(engine, context.order)
            cost = context.subplans.operator(engine, operator)
            yield Placed((change_traits(input, traits),), operator, traits, cost)
