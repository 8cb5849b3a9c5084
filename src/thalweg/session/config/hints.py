"""What one query may ask of the optimizer, beyond its session's options."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from thalweg.algebra.tables import LOCAL
from thalweg.errors import QueryError
from thalweg.optimizer import Settings
from thalweg.optimizer.pins import engines_by_kind
from thalweg.secrecy import shown

Hints = Mapping[str, Any]

_NAMES = ("disabled_rules", "pin", "pushdown", "exhaustive", "trace", "timeout")


def hinted(settings: Settings, hints: Hints, databases: Collection[str]) -> Settings:
    """Rules are switched off beside the session's. Other hints replace its options."""
    for name in hints.keys() - _NAMES:
        raise QueryError(f"There is no hint named {name}. The hints are {', '.join(_NAMES)}")
    if hints.get("pushdown", "cost") not in ("cost", "most", "none"):
        given = shown(hints["pushdown"])
        raise QueryError(f"pushdown must be 'cost', 'most' or 'none', not {given!r}")
    if hints := {name: value for name, value in hints.items() if name != "timeout"}:
        named = hints.get("disabled_rules", ())
        if not isinstance(named, Collection) or not all(isinstance(n, str) for n in named):
            raise QueryError("disabled_rules must be a list of rules' names")
        disabled = {*settings.disabled_rules, *([named] if isinstance(named, str) else named)}
        settings = replace(settings, **{**hints, "disabled_rules": disabled})
    for engine in engines_by_kind(settings.pin).values():
        engines = (LOCAL, *databases)
        if str(engine).lower() not in map(str.lower, engines):
            choices = " or ".join(engines)
            raise QueryError(f"Work cannot be pinned to {shown(engine)}: choose {choices}")
    return settings
