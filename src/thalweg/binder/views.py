"""CREATE VIEW and DROP VIEW."""

from __future__ import annotations

from typing import NamedTuple

from thalweg.algebra.spelling import quote, spell_string
from thalweg.binder.catalog import Catalog, Resolution, View
from thalweg.binder.parsing.statements import Statement, parse
from thalweg.binder.syntax import spliced
from thalweg.errors import QueryError


class Definition(NamedTuple):
    view: View
    shadow_sql: str  # its query as DuckDB can check it
    replace: bool
    if_not_exists: bool


def definition(statement: Statement, catalog: Catalog) -> Definition:
    clauses = statement.view
    assert clauses is not None
    name = _name(statement)
    (query,) = parse(clauses.query)
    if query.open_pivots:
        raise QueryError("A PIVOT in a view needs its values listed with IN (...)")
    resolution = Resolution(query, catalog)
    if any(
        isinstance(r.target, View) and r.target.name.lower() == name.lower() for r in resolution
    ):
        raise QueryError(f"The view {name} cannot read itself")
    qualified, shadowed = [], []
    for reference in query.references:
        meaning = resolution[reference]
        if meaning.database:
            qualified.append((reference.start, reference.start, f"{quote(meaning.database)}."))
        if spelling := resolution.spelling(reference):
            shadowed.append((reference.start, reference.end, spelling))
        elif meaning.database:
            shadowed.append(qualified[-1])
    view = View(name, parse(spliced(query.text, qualified))[0], clauses.columns)
    shadow_sql = spliced(query.text, shadowed)
    if resolution.numbers_rows:  # it stands on empty shapes, so reading it must fail
        refusal = spell_string(f"{name} can only be read by a query that Thalweg plans")
        failure = f"(SELECT {refusal}::INTEGER AS e) AS s"
        shadow_sql = (
            f"SELECT v.* FROM {failure} LEFT JOIN ({shadow_sql}) AS v ON true WHERE s.e = 0"
        )
    return Definition(view, shadow_sql, clauses.replace, clauses.conditional)


def dropped(statement: Statement) -> tuple[str, bool]:
    """The name in a DROP VIEW, and whether it says IF EXISTS."""
    assert statement.view is not None
    return _name(statement), statement.view.conditional


def _name(statement: Statement) -> str:
    assert statement.view is not None
    *path, name = statement.view.path
    if not {part.lower() for part in path} <= {"memory", "temp", "main"}:
        raise QueryError(f"A view can only be in the schema main, not in {'.'.join(path)}")
    return name
