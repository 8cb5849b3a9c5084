"""Names and reader options, written into DuckDB's SQL as data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from thalweg.algebra.spelling import quote, spell_string


def identifier(*parts: str) -> str:
    return ".".join(map(quote, parts))


def identifiers(names: Iterable[str]) -> str:
    return ", ".join(map(identifier, names))


def constant(value: object) -> str:
    """Bound parameters would do, but no view can hold one, and binding one imports pandas."""
    match value:
        case bool() | int():
            return str(value)
        case Mapping():
            return "{" + ", ".join(f"{constant(k)}: {constant(v)}" for k, v in value.items()) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(constant, value)) + "]"
        case _:
            return spell_string(str(value))


def table_function(name: str, argument: object, **options: object) -> str:
    """Options that are None are left out."""
    named = (f", {identifier(k)} = {constant(v)}" for k, v in options.items() if v is not None)
    return f"{name}({constant(argument)}{''.join(named)})"
