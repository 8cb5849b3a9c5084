"""Calls that exercise an allow-list entry, drawn from the families of its arguments."""

import random
from functools import cache

import duckdb

from tests.engines.edges.values import CONSTANTS, VALUES
from thalweg.algebra.scalars import AggregateCall, Call, Interval, Literal
from thalweg.algebra.spelling import spell_string
from thalweg.algebra.types import HUGEINT, NULL, Family, sql_type
from thalweg.engines.duckdb.dialect import DuckDbDialect
from thalweg.engines.sql.dialect.dialect import Scope

TRIES = 3_000
CAST_TARGETS = [*map(sql_type, [*VALUES, "HUGEINT", "DECIMAL(18,4)", "DECIMAL(25,4)"])]
INTERVALS = [(0, 1, 0), (1, 0, 0), (-13, 0, 0), (0, -30, 0), (0, 0, 5_400_000_000), (1, 1, 1)]


@cache
def aggregate_names():
    listed = "SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'"
    return {name for (name,) in duckdb.sql(listed).fetchall()}


@cache
def literals():
    found = [Literal(None, NULL, bare=True)]
    found += [Literal(Interval(*parts), sql_type("INTERVAL")) for parts in INTERVALS]
    for name, texts in VALUES.items():
        if name != "INTERVAL":
            finite = [text for text in texts + CONSTANTS.get(name, []) if "infinity" not in text]
            casts = ", ".join(f"CAST({spell_string(text)} AS {name})" for text in finite)
            values = (*duckdb.sql(f"SELECT {casts}").fetchall()[0], None)
            found += [Literal(value, sql_type(name)) for value in values]
    return found


class Calls:
    """Arguments are columns, literals, and now and then a call that was drawn earlier."""

    def __init__(self, edges):
        self._edges = edges
        self._scope = Scope({column: column.name for column in edges.scan.columns})
        self._copy = edges.duck.table("edges")
        self._earlier = []

    def exercising(self, entry, count):
        engine, chance, found = self._edges.engine, random.Random(entry.name), {}
        for attempt in range(TRIES):
            call = self._draw(entry, chance, plain=not found and attempt < 20)
            if call and engine.dialect.allow_list.find(call) is entry and engine.evaluates(call):
                found[call] = None
            if len(found) == count or (found and attempt > 12 * count):
                break
        self._earlier += [call for call in found if type(call) is Call and call.columns][:3]
        return list(found)

    def _draw(self, entry, chance, plain):
        families = [*entry.arguments]
        if entry.repeats:
            families += families[-entry.repeats :] * chance.choice([0, 0, 1, 2])
        args = [self._argument(f, "ab"[i % 2], chance, plain) for i, f in enumerate(families)]
        if None in args:
            return None
        if entry.name in aggregate_names():
            if not all(arg.columns for arg in args):
                return None
            distinct = bool(args) and chance.random() < 0.3
            return self._typed(AggregateCall, entry.name, args, detail=distinct)
        if entry.name in ("cast", "try_cast"):
            targets = [t for t in CAST_TARGETS if t.family in (entry.result or Family)]
            if args[0].type.family is Family.INTEGER and chance.random() < 0.2:
                args = [Call("cast", args, HUGEINT)]  # no source stores one
            return Call(entry.name, args, chance.choice(targets))
        return self._typed(Call, entry.name, args)

    def _argument(self, families, letter, chance, plain):
        columns, constants, calls = (
            [scalar for scalar in pool if scalar.type.family in families]
            for pool in (self._edges.side(letter), literals(), self._earlier)
        )
        usual = [columns] * (6 if letter == "a" else 3) + [constants] * 3 + [calls]
        pools = [pool for pool in ([columns] if plain else usual) if pool] or [constants or [None]]
        return chance.choice(chance.choice(pools))

    def _typed(self, kind, name, args, **detail):
        sql = DuckDbDialect().scalar(kind(name, args, NULL, **detail), self._scope)
        try:
            result = self._copy.aggregate(sql) if kind is AggregateCall else self._copy.project(sql)
        except duckdb.Error:
            return None
        type = sql_type(str(result.types[0]))
        return None if type is NULL else kind(name, args, type, **detail)
