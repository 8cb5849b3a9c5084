"""What is implied of a pattern must hold for every text that DuckDB matches with it."""

from itertools import product
from random import Random

import duckdb
import pytest

from thalweg.algebra.scalars import Column, Literal, Verbatim, all_of, predicate
from thalweg.algebra.types import BOOLEAN, VARCHAR
from thalweg.engines.duckdb.dialect import DuckDbDialect
from thalweg.engines.sql.dialect.dialect import Scope
from thalweg.optimizer.normalize.patterns import implied_text

TEXT = Column("s", VARCHAR)
REGEX = [
    *"aabbab.*+?|^$",
    "{0,1}",
    "{2}",
    "[ab]",
    "[^a]",
    "[^]ab]",
    "(a|b)",
    "(?i)",
    r"\.",
    r"\w",
    r"\|",
]
FORMS = {
    "regexp_matches": (REGEX, lambda p: predicate("regexp_matches", TEXT, p)),
    "regexp_full_match": (REGEX, lambda p: predicate("regexp_full_match", TEXT, p)),
    "glob": ([*"aabb*?.\\", "[ab]"], lambda p: Verbatim("({} glob {})", (TEXT, p), BOOLEAN)),
    "like_escape": ([*"aabb%_||"], lambda p: predicate("like_escape", TEXT, p, text("|"))),
}


def text(value):
    return Literal(value, VARCHAR)


@pytest.mark.parametrize("name", FORMS)
def test_no_match_is_lost(name):
    tokens, make = FORMS[name]
    texts = ["".join(letters) for size in range(5) for letters in product("abA.|", repeat=size)]
    oracle, random, matched = duckdb.connect(), Random(name), 0
    oracle.execute("CREATE TABLE t AS SELECT unnest($1) AS s", [texts])
    for _ in range(400):
        condition = make(text("".join(random.choices(tokens, k=random.randint(1, 5)))))
        if not (implied := implied_text(condition)):
            continue
        whole, weaker = (
            DuckDbDialect().scalar(s, Scope({TEXT: "s"})) for s in (condition, all_of(implied))
        )
        try:
            found = oracle.sql(f"SELECT s, {weaker} FROM t WHERE {whole}").fetchall()
        except duckdb.Error:
            continue
        assert [s for s, kept in found if not kept] == [], condition
        matched += bool(found)
    assert matched > 40
