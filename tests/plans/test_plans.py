"""Text files of queries and their plans. `pytest tests/plans --rewrite` updates the plans.

    # What the case shows.
    COMMAND [fires=RULE] [idle=RULE] [disable=RULE] [pin=ENGINE]
    SQL
    ----
    PLAN

`normalize` shows the tree that the search starts from, with each operator's columns if it is
followed by `columns`. `plan` shows the tree that the search chooses. A rule *fires* if it offers an
expression, whether or not that wins. Rewriting never changes those claims.
"""

import re
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest

from tests.plans import schema
from thalweg.algebra.relations import JoinKind, walk
from thalweg.algebra.scalars import in_order
from thalweg.algebra.tables import LOCAL
from thalweg.binder import bind, parse
from thalweg.explain.labels import Labels
from thalweg.optimizer import RULES
from thalweg.optimizer.normalize import normalize
from thalweg.optimizer.sites import Sites

HERE = Path(__file__).parent
FILES = sorted([*HERE.glob("normalize/*.txt"), *HERE.glob("rules/*.txt")])
CASE = re.compile(r"^((?:normalize|plan)\b.*)\n((?:.+\n)+?)----\n((?:.+\n)*)", re.MULTILINE)


class Case(NamedTuple):
    command: str
    claims: dict[str, list[str]]
    sql: str

    @classmethod
    def of(cls, match):
        command, *words = match[1].split()
        claims = {key: [] for key in ("fires", "idle", "disable", "pin", "columns")}
        for key, _, value in (word.partition("=") for word in words):
            claims[key] += value.split(",")
        return cls(command, claims, match[2])


@pytest.fixture(scope="module")
def db():
    with schema.session() as session:
        yield session


def normalized(db, case):
    catalog = db.catalog
    with catalog.local.cursor() as cursor:
        query = bind(parse(case.sql)[0], None, catalog, cursor)
    root = normalize(query, Sites({LOCAL: catalog.local, **catalog.engines}), ZoneInfo("UTC"))
    labels = Labels(list(walk(root)))

    def lines(relation, indent, kind=JoinKind.INNER):
        words = [f"({kind.value})" * (kind is not JoinKind.INNER), *labels.operator(relation)]
        if case.claims["columns"]:
            words.append(f"-> {list(in_order(relation.props.columns))}")
        yield indent + " ".join(filter(None, words))
        kinds = [link.kind for link in getattr(relation, "links", ())]
        for position, input in enumerate(relation.inputs):
            yield from lines(input, f"{indent}  ", *kinds[position : position + 1])

    return "\n".join(lines(root, ""))


def planned(db, case):
    claims = case.claims
    pin = next(iter(claims["pin"]), None)
    plan = db.explain(case.sql, trace=True, disabled_rules=claims["disable"], pin=pin)
    fired = {name for name, rule in plan.trace.rules.items() if rule.results}
    assert set(claims["fires"]) <= fired, case.sql
    assert not set(claims["idle"]) & fired, case.sql
    return plan.shape()


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_plans(db, path, rewrite):
    def answered(match):
        case = Case.of(match)
        tree = (normalized if case.command == "normalize" else planned)(db, case)
        return f"{match[1]}\n{case.sql}----\n{tree}\n"

    expected = path.read_text("utf-8")
    actual, cases = CASE.subn(answered, expected)
    assert cases == expected.count("\n----\n") > 0
    if rewrite:
        path.write_text(actual, "utf-8")
    else:
        assert actual == expected


@pytest.mark.parametrize("claim", ["fires", "idle"])
def test_every_rule_has_a_case(claim):
    cases = [Case.of(match) for path in FILES for match in CASE.finditer(path.read_text("utf-8"))]
    named = {name for case in cases for name in case.claims[claim]}
    always = {"run_in_duckdb"} if claim == "idle" else set()  # it has a say in nearly every plan
    assert named | always == {rule.name for rule in RULES}
