"""The rows and columns of a MERGE's source that its clauses can act on.

    MERGE INTO t USING shop.orders AS o ON o.id = t.id
    WHEN MATCHED AND o.paid THEN UPDATE SET total = o.total

needs only

    SELECT id, paid, total FROM shop.orders AS o
    WHERE EXISTS (FROM t WHERE o.id = t.id AND o.paid)

DuckDB tests every condition again, so this query may give more than is needed, but never less.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from thalweg.algebra.relations import Project, Query, walk
from thalweg.algebra.scalars import Call, Scalar
from thalweg.algebra.spelling import quote, spell_string
from thalweg.algebra.types import DOUBLE
from thalweg.binder.parsing.tokens import Words
from thalweg.binder.scalars.functions import PLAIN, built_in
from thalweg.binder.syntax import folded
from thalweg.errors import QueryError

_CLAUSE_STARTS = ("when matched", "when not matched")
_ACTIONS = ("then update", "then delete", "then insert", "then do", "then error")
_BEFORE_STAR = ("set", "insert", "select", ".", "(", ",")
_SUBQUERY_STARTS = ("select", "from", "with", "values", "table", "pivot", "unpivot")
_BEFORE_BRACKETS = {"on", "and", "or", "not", "in", "between", "like", "when", "then", "else"}
_OVERFLOWING = {"+", "-", "*", "negate", "abs"}
_ANY_COLUMN = "thalweg_row"  # so that there is a column to select, even if none is named


class Aliased(NamedTuple):
    """The target or the source, as a query's FROM clause reads it."""

    sql: str  # with its alias
    alias: str  # quoted


class _Clause(NamedTuple):
    rows: str  # "matched", "unmatched" for the source's, or "orphaned" for the target's
    condition: Words | None
    action: Words


def source_and_rest(words: Words) -> tuple[Words, Words]:
    """Cut what follows USING before the MERGE's own ON or USING. Earlier ones are of joins."""
    tokens = words.rest().tokens
    head, cut = Words(words.script, tokens).until(*_CLAUSE_STARTS), 0
    while head:
        head.until("on", "using")
        if head.take("on", "using"):
            cut = head.position - 1
    return Words(words.script, tokens[:cut]), Words(words.script, tokens[cut:])


def lone_source(source: Words) -> Aliased | None:
    """The source, if it is one table, call or subquery, with nothing after it but an alias."""
    name = "source"
    if source.at("("):
        if source.peek(1) not in _SUBQUERY_STARTS and source.mentions("join"):
            return None
    elif source.tokens[0].name:
        name = source.path()[-1]
    else:
        return None
    if source.at("("):
        source.bracketed()
    rows = source.text(0, source.position)
    source.take("as")
    if source and source.tokens[source.position].name:
        name = source.name()
    renames = f"({source.bracketed()})" if source.at("(") else ""
    return None if source else Aliased(f"{rows} AS {quote(name)}{renames}", quote(name))


def subqueries(clauses: Words) -> Iterator[Words]:
    """The outermost ones, each with its brackets."""
    words = Words(clauses.script, clauses.tokens)
    while words:
        start = words.position
        if words.at("(") and words.peek(1) in _SUBQUERY_STARTS:
            words.bracketed()
            yield Words(words.script, words.tokens[start : words.position])
        else:
            words.position += 1


def needed_rows(
    target: Aliased,
    source: Aliased,
    rest: Words,
    target_columns: Callable[[], Sequence[str]],
    bind: Callable[[str], Query],
) -> str:
    """A query. The `rest` of the statement begins with its ON or USING."""
    body = rest.until("returning")
    join, clauses = body.until(*_CLAUSE_STARTS), list(_clauses(body))
    where = _row_condition(target, source, join, clauses, target_columns, bind)
    rows = f"FROM {source.sql} WHERE {where}" if where else f"FROM {source.sql}"
    if _reads_whole_rows(body, source) or any(_sets_every_column(c.action) for c in clauses):
        return rows
    names = dict.fromkeys([_ANY_COLUMN, *filter(None, (token.name for token in body.tokens))])
    listed = ", ".join(f"lower({spell_string(name)})" for name in names)
    columns = f"COLUMNS(lambda c: lower(c) IN ({listed}))"
    return f"SELECT {columns} FROM (SELECT *, true AS {_ANY_COLUMN} {rows})"


def _clauses(body: Words) -> Iterator[_Clause]:
    while start := body.take(*_CLAUSE_STARTS):
        rows = "matched" if start == "when matched" else "unmatched"
        if body.take("by source", "by target") == "by source":
            rows = "orphaned"
        has_condition = body.take("and")
        condition = body.until(*_ACTIONS)
        body.take("then")
        yield _Clause(rows, condition if has_condition else None, body.until(*_CLAUSE_STARTS))


def _row_condition(
    target: Aliased,
    source: Aliased,
    join: Words,
    clauses: list[_Clause],
    target_columns: Callable[[], Sequence[str]],
    bind: Callable[[str], Query],
) -> str:
    """What holds of each source row that has an effect. Empty if it might be any."""
    acting = [clause for clause in clauses if not clause.action.at("do nothing")]
    if any(clause.rows == "orphaned" for clause in acting):
        fires = None  # a source row that fires no clause still keeps its match from being orphaned
    else:
        fires = _any_condition([clause for clause in acting if clause.rows != "orphaned"])
    if any(clause.rows == "unmatched" for clause in acting):
        if not fires:
            return ""
        columns = target_columns()
        reads_target = any(c.condition and _may_read(c.condition, target, columns) for c in acting)
        return "" if reads_target or _may_fail(fires, source.sql, bind) else fires
    if join.take("using"):
        names = [quote(item.name()) for item in join.bracketed().items()]
        matches = " AND ".join(f"{target.alias}.{name} = {source.alias}.{name}" for name in names)
    elif join.take("on") and _is_repeatable(join):
        matches = f"({join.rest()})"
    else:
        return ""
    if fires and _may_fail(fires, f"{target.sql} JOIN {source.sql} {join}", bind):
        fires = None
    return f"EXISTS (FROM {target.sql} WHERE {matches}{f' AND ({fires})' if fires else ''})"


def _any_condition(clauses: Sequence[_Clause]) -> str | None:
    conditions = [clause.condition for clause in clauses]
    if not all(c and _is_repeatable(c) for c in conditions):
        return None
    return " OR ".join(f"({condition})" for condition in conditions)


def _neighbours(words: Words) -> Iterator[tuple[str, str, str]]:
    """Each word, between the one before it and the one after."""
    texts = ["", *(token.text.lower() for token in words.tokens), ""]
    return zip(texts, texts[1:], texts[2:], strict=False)


def _calls(words: Words) -> Iterator[str]:
    for token, (_, word, after) in zip(words.tokens, _neighbours(words), strict=True):
        if token.name and after == "(" and word not in _BEFORE_BRACKETS:
            yield folded(token.name)


def _is_repeatable(condition: Words) -> bool:
    """Whether it is sure to give the same outcome twice, unlike `random() < 0.5`."""
    if any(before == "(" and w in _SUBQUERY_STARTS for before, w, _ in _neighbours(condition)):
        return False
    return all(name == "cast" or built_in().get(name) is PLAIN for name in _calls(condition))


def _may_fail(condition: str, rows: str, bind: Callable[[str], Query]) -> bool:
    """It will meet rows that the join, or an earlier clause, would have kept from it.

    Only its types can tell, since `code = 5` casts a text and may fail as well as `code::INT`.
    """
    try:
        query = bind(f"SELECT ({condition})::BOOLEAN FROM {rows}")
    except QueryError:
        return True  # if the mistake is the user's, DuckDB reports it
    projections = (node for node in walk(query.relation) if isinstance(node, Project))
    tests = [test for p in projections for made, test in p.assignments if made in query.columns]
    return any(test.fallible or any(map(_may_overflow, test.walk())) for test in tests)


def _may_overflow(part: Scalar) -> bool:
    is_arithmetic = isinstance(part, Call) and part.name in _OVERFLOWING
    return is_arithmetic and bool(part.columns) and part.type is not DOUBLE


def _may_read(condition: Words, target: Aliased, columns: Collection[str]) -> bool:
    """Whether it names the target, or names one of its columns with no table before it."""
    names = {*(folded(quote(column)) for column in columns), folded(target.alias)}
    pairs = zip(condition.tokens, _neighbours(condition), strict=True)
    return any(
        t.name and before != "." and folded(quote(t.name)) in names for t, (before, _, _) in pairs
    )


def _reads_whole_rows(body: Words, source: Aliased) -> bool:
    for position, (before, word, after) in enumerate(_neighbours(body)):
        if word in ("columns", "#") or (word == "*" and before in _BEFORE_STAR):
            return True
        name, ahead = body.tokens[position].name, body.tokens[position + 3 : position + 4]
        is_column = after == "." and not any(t.text == "(" for t in ahead)  # unlike s.to_json()
        if name and folded(quote(name)) == folded(source.alias) and not is_column:
            return True
    return False


def _sets_every_column(action: Words) -> bool:
    if action.at("insert"):
        return not action.mentions("values")
    return action.at("update") and not action.at("update set")
