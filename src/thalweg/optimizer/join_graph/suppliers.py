"""Which operands of a join graph can supply keys to which."""

from __future__ import annotations

from collections.abc import Sequence

from thalweg.algebra.equality import converted_keys, equated
from thalweg.algebra.relations import JoinKind
from thalweg.algebra.scalars import Column, Scalar
from thalweg.optimizer.join_graph.connections import Connections


def key_suppliers(connections: Connections) -> dict[int, list[tuple[Scalar, Scalar, int]]]:
    """For each operand: a scalar of its own, one that it must equal to matter, and whose that is.

    Inner and semi operands restrict each other. A left or anti operand only receives keys.
    """
    graph = connections.graph
    kinds = {1 << position: link.kind for position, link in enumerate(graph.links)}
    binding = {m for m, kind in kinds.items() if kind is JoinKind.INNER or kind is JoinKind.SEMI}

    def owner(scalar: Scalar) -> int:
        own = scalar.columns.isdisjoint(graph.props.outer)
        return connections.mask_of(scalar.columns) if own else 0

    equals: dict[Scalar, Sequence[Scalar]] = {c: equal for equal in graph.classes for c in equal}
    semi = [c for link in graph.links if link.kind is JoinKind.SEMI for c in link.conditions]
    for sides in filter(None, map(equated, (*graph.predicates, *semi))):
        if all(owner(side) in binding for side in sides):
            merged = [*dict.fromkeys(twin for side in sides for twin in equals.get(side, [side]))]
            equals |= dict.fromkeys(merged, merged)

    suppliers: dict[int, list[tuple[Scalar, Scalar, int]]] = {mask: [] for mask in kinds}
    owners = {scalar: owner(scalar) for scalar in equals}
    for scalar, twins in equals.items():
        own = owners[scalar]
        suppliers[own] += [(scalar, twin, owners[twin]) for twin in twins if owners[twin] != own]
    for mask, link in zip(kinds, graph.links, strict=True):
        for sides in filter(None, map(equated, () if mask in binding else link.conditions)):
            mine, theirs = sides if owner(sides[0]) == mask else sides[::-1]
            # A padded row has nulls, which match nothing unless something is computed from them.
            usable = owner(theirs) in binding or (type(theirs) is Column and owner(theirs))
            if owner(mine) == mask != owner(theirs) and usable:
                suppliers[mask] += [(mine, t, owner(t)) for t in equals.get(theirs, [theirs])]
    attached = [(m, link.conditions) for m, link in zip(kinds, graph.links, strict=True)]
    for mask, conditions in [(0, graph.predicates), *attached]:
        for mine, theirs in (pair for c in conditions for pair in converted_keys(c)):
            own, other = owner(mine), owner(theirs)
            restricts = own in binding if not mask or mask in binding else own == mask
            if restricts and other in binding and own != other:
                suppliers[own].append((mine, theirs, other))
    return suppliers
