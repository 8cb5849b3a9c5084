"""Values for the `$name` parameters of a workload's queries."""

import re
from collections.abc import Mapping
from typing import Any

import duckdb

Values = dict[str, Any]

PARAMETER = re.compile(r"\$(\w+)")


def draw(domains: Mapping[str, str], data: duckdb.DuckDBPyConnection, count: int) -> list[Values]:
    """So many values of every parameter, in an order that looks random and is always the same.

    A domain is a query for the values that a parameter may take. They repeat only if it has few.
    """
    drawn = {}
    for name, domain in domains.items():
        shuffled = f"FROM ({domain}) t(v) ORDER BY hash(v::VARCHAR || '{name}') LIMIT {count}"
        drawn[name] = [value for (value,) in data.sql(shuffled).fetchall()]
    return [
        {name: values[turn % len(values)] for name, values in drawn.items()}
        for turn in range(count)
    ]


def used_by(sql: str, values: Values) -> Values:
    return {name: values[name] for name in PARAMETER.findall(sql)}


def with_literals(sql: str, values: Values) -> str:
    """The query with each value written in the place of its parameter."""
    if not values:
        return sql
    return PARAMETER.sub(lambda found: str(duckdb.ConstantExpression(values[found[1]])), sql)
