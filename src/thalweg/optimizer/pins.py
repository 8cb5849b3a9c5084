"""Work that a user wants in a given engine, whatever it costs."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    Limit,
    Project,
    Relation,
    SetOperation,
)
from thalweg.errors import QueryError

Pin = str | Mapping[str, str] | None
"""An engine for all work, or one for each named kind of operator."""

PENALTY = 2.0**30
"""Seconds added to an operator out of place. Unlike a ban, that always leaves a plan."""

_KINDS: dict[str, type[Relation]] = {
    "aggregate": Aggregate,
    "filter": Filter,
    "join": Join,
    "limit": Limit,
    "project": Project,
    "union": SetOperation,
}


def engines_by_kind(pin: Pin) -> Mapping[str, str]:
    named = dict.fromkeys(_KINDS, pin) if isinstance(pin, str) else pin or {}
    if not isinstance(named, Mapping) or not named.keys() <= _KINDS.keys():
        raise QueryError(f"pin takes an engine's name, or one for any of: {', '.join(_KINDS)}")
    return named


def pins_among(pin: Pin, engines: Collection[str]) -> dict[type[Relation], str]:
    """The engine for each class of operator. One that the query does not read is passed over."""
    names = {name.lower(): name for name in engines}
    wanted = {kind: engine.lower() for kind, engine in engines_by_kind(pin).items()}
    return {_KINDS[kind]: names[engine] for kind, engine in wanted.items() if engine in names}
