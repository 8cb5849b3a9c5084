"""Whether a column's probe would skip a value that is stored in another form.

An epoch among dates, or '$5' among numbers, sorts far from the values that it equals. An index
keeps such strays apart from the rest, so a few seeks find one or rule them all out.

`WHERE day >= '2024-01-01'` would skip the epoch 1717200000, since SQLite sorts numbers before
text. If the index holds such a value, the probe is left out, and every row is read and converted.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from thalweg.algebra.relations import Relation, Scan, walk
from thalweg.algebra.scalars import Column, Literal, is_call
from thalweg.algebra.spelling import quote
from thalweg.algebra.types import Family, SqlType
from thalweg.engines.sql.catalog.tables import Probe, StoredTable, stored_field
from thalweg.engines.sql.driver.lease import Lease
from thalweg.engines.sqlite import literals
from thalweg.engines.sqlite.catalog.fields import DATED
from thalweg.engines.sqlite.driver.connection import SqliteConnection

# In SQLite's instructions, since a view may be any amount of work.
_RANGE_BUDGET = 500_000  # walks over a century of dates
_KEY_BUDGET = 20_000


class _Walk(NamedTuple):
    """Conditions on a stored value, `v`."""

    start: str  # where in the index strays can lie
    stray: str
    past: str = "{v}"  # the next value that needs a look is greater than this


_NUMBERS = _Walk(">= ''", "CAST(v AS TEXT) GLOB '*[0-9]*'")  # a mere word is no number
_DATES = _Walk(
    "IS NOT NULL",
    f"typeof(v) <> 'text' OR NOT (v = '' OR v GLOB '{DATED}')",
    "iif({v} = '', '', substr({v}, 1, 9) || ':')",  # ten days at a time, since ':' follows '9'
)
_WALKS = {
    Family.INTEGER: _NUMBERS,
    Family.DECIMAL: _NUMBERS,
    Family.DATE: _DATES,
    Family.TIMESTAMP: _DATES,
    Family.TIMESTAMPTZ: _DATES,
    Family.TEXT: _Walk(">= x''", "TRUE"),
    Family.UUID: _Walk("BETWEEN 'urn:' AND '~'", "TRUE"),  # a URN, or in braces
}


def is_safe(
    lease: Lease[SqliteConnection], relation: Relation, column: Column, probe: Probe
) -> bool:
    """Whether a column that the relation scans can be probed on this snapshot.

    Where no index can tell, a range goes unprobed. A key keeps its probe, which a join needs, and
    which finds every value that can be read as the key.
    """
    if probe.strays:
        return True
    budget = _KEY_BUDGET if probe.equal else _RANGE_BUDGET
    for scan in walk(relation):
        if not (isinstance(scan, Scan) and column in scan.columns):
            continue
        table, equalities = scan.table, _equality_tests(scan, column)
        assert isinstance(table, StoredTable)
        found = None
        if table.is_view or _leads_an_index(table, column, [*equalities]):
            with lease.turn() as connection:
                found = connection.finds(
                    _search(table, column, probe, [*equalities.values()]), budget
                )
        if found or (found is None and not probe.equal):
            return False
    return True


def _equality_tests(scan: Scan, walked: Column) -> dict[str, str]:
    """By stored column, the scan's tests against constants, which may lead an index."""
    equalities = {}
    for test in scan.predicates:
        if not (is_call(test, "=") or is_call(test, "in")):
            continue
        column, *values = test.args
        field = stored_field(column)
        constants = [v for v in values if isinstance(v, Literal) and _alike(v.type, column.type)]
        if field is None or column is walked or len(constants) < len(values):
            continue
        probe = Probe() if field.read == "{0}" else field.probe
        if probe and probe.equal and not probe.strays:
            listed = (form.format(literals.literal(c)) for c in constants for form in probe.equal)
            stored = probe.column.format(f"t.{quote(field.name)}")
            equalities[field.name] = f"{stored} IN ({', '.join(listed)})"
    return equalities


def _alike(left: SqlType, right: SqlType) -> bool:
    return left is right or left.family is right.family is Family.INTEGER


def _leads_an_index(table: StoredTable, column: Column, fixed: Sequence[str]) -> bool:
    assert column.field is not None
    unfixed = ([name for name in index if name not in fixed] for index in table.indexes)
    return any(names[:1] == [column.field.name] for names in unfixed)


def _search(table: StoredTable, column: Column, probe: Probe, equalities: Sequence[str]) -> str:
    """A query that has a row if the column has a stray."""
    assert column.field is not None
    route, stored = _WALKS[column.type.family], probe.column.format(f"t.{quote(column.field.name)}")

    def first(test: str) -> str:
        where = " AND ".join([*equalities, f"{stored} {test}"])
        return f"(SELECT {stored} FROM {table.reference} AS t WHERE {where} ORDER BY 1 LIMIT 1)"

    following = first("> " + route.past.format(v="thalweg_walk.v"))
    return (
        f"WITH RECURSIVE thalweg_walk(v) AS (SELECT {first(route.start)} UNION ALL"
        f" SELECT {following} FROM thalweg_walk WHERE v IS NOT NULL AND NOT ({route.stray}))"
        f" SELECT 1 FROM thalweg_walk WHERE v IS NOT NULL AND ({route.stray})"
    )
