"""Queries that are hard to plan for their size alone, over declared tables."""

from collections.abc import Iterable
from itertools import combinations, pairwise
from random import Random

from thalweg import DeclaredDatabase, DeclaredTable, Session, Statistics, declare

TABLES = 100
COLUMNS = dict.fromkeys(["id", "link", "kind"], "INTEGER")


def session() -> Session:
    """Tables t0, t1 and so on, of many sizes, dealt to two databases and DuckDB."""
    random = Random(1)
    homes = [{}, {}, {}]
    for number in range(TABLES):
        rows = int(10 ** random.uniform(2, 7))
        statistics = {"link": Statistics(rows / 4), "kind": Statistics(50)}
        table = DeclaredTable(rows, COLUMNS, ["id"], ["link"], statistics=statistics)
        homes[number % 3][f"t{number}"] = table
    postgres, mysql, local = homes
    databases = {"a": DeclaredDatabase("postgres", postgres), "b": DeclaredDatabase("mysql", mysql)}
    return declare(databases | local)


def queries(size: int = TABLES) -> dict[str, str]:
    """Where every join is on one key, all the conditions fall into one class of equal columns."""
    tables = range(size)
    chain = [f"t{a}.link = t{b}.id" for a, b in pairwise(tables)]
    pairs = list(combinations(tables, 2))
    return {
        "chain": _join(size, chain),
        "star": _join(size, (f"t0.link + {b} = t{b}.id" for b in tables[1:])),
        "star_one_key": _join(size, (f"t0.id = t{b}.link" for b in tables[1:])),
        "clique": _join(size, (f"t{a}.link + {b} = t{b}.id + {a}" for a, b in pairs)),
        "clique_one_key": _join(size, (f"t{a}.id = t{b}.id" for a, b in pairs)),
        "in_list": f"SELECT * FROM t0 WHERE id IN ({', '.join(map(str, range(0, 70_000, 7)))})",
    }


def _join(size: int, conditions: Iterable[str]) -> str:
    tables = ", ".join(f"t{number}" for number in range(size))
    return f"SELECT count(*) FROM {tables} WHERE t2.kind = 7 AND {' AND '.join(conditions)}"
