"""The kinds of database that can be declared. Each registered SQL engine lists its own."""

from __future__ import annotations

from thalweg.engines.interface import Engine
from thalweg.engines.registry import engine_classes
from thalweg.engines.sql.engine import SqlEngine, Variant
from thalweg.errors import QueryError


def sql_engines() -> list[type[SqlEngine]]:
    """Those that list variants of their own. A subclass of an engine does not stand for it."""
    speaking_sql = (engine for engine in engine_classes() if issubclass(engine, SqlEngine))
    return [engine for engine in speaking_sql if "variants" in vars(engine)]


def variant_named(name: str) -> tuple[type[SqlEngine], Variant]:
    for engine in sql_engines():
        if name in engine.variants:
            return engine, engine.variants[name]
    known = ", ".join(sorted(known for engine in sql_engines() for known in engine.variants))
    raise QueryError(f"There is no kind of engine named {name}. Choose from {known}")


def variant_of(engine: Engine) -> str | None:
    """The name of the variant that plans as this engine does, if there is one."""
    if not isinstance(engine, SqlEngine):
        return None
    for registered in sql_engines():
        for name, variant in registered.variants.items():
            if type(engine.dialect) is variant.dialect:
                return name
    return None
