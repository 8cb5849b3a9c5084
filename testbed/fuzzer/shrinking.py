"""Make a failing case smaller, for as long as it fails in the same way."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace

from testbed.databases import Database
from testbed.fuzzer.kinds import VALUES, Kind
from testbed.fuzzer.loading import loaded
from testbed.fuzzer.scalars import constant
from testbed.fuzzer.syntax import QUERY, Sql
from testbed.fuzzer.trials import Case, Verdict, judge
from testbed.fuzzer.tuning import Tuning
from testbed.fuzzer.worlds import Table

Smaller = Callable[[Case], Iterator[Case]]


def shrink(
    case: Case, verdict: Verdict, databases: Mapping[str, Database], reloads: int = 60
) -> Case:
    """A smaller query is quick to try. Smaller tables must be loaded, so those tries are few."""
    with loaded(case.world, databases) as world:
        case = _descend(case, _smaller_queries, lambda c: judge(c, world).verdict is verdict)

    def still_fails(candidate: Case) -> bool:
        with loaded(candidate.world, databases) as world:
            return judge(candidate, world).verdict is verdict

    return _descend(_without_unread(case), _smaller_worlds, still_fails, reloads)


def _descend(
    case: Case, smaller: Smaller, fails: Callable[[Case], bool], tries: int = 2000
) -> Case:
    """After each success, carry on from the same place in the new list of candidates."""
    position, progressed = 0, False
    candidates = list(smaller(case))
    for _ in range(tries):
        if position >= len(candidates):
            if not progressed or not candidates:
                break
            position, progressed = 0, False
        if fails(candidates[position]):
            case, progressed = candidates[position], True
            candidates = list(smaller(case))
        else:
            position += 1
    return case


def _smaller_queries(case: Case) -> Iterator[Case]:
    shorter = {q.text: q for q in _edits(case.query) if len(q.text) < len(case.query.text)}
    for text in sorted(shorter, key=len):
        yield replace(case, query=shorter[text])
    for setting in fields(Tuning):
        if getattr(case.tuning, setting.name) != setting.default:
            yield replace(case, tuning=replace(case.tuning, **{setting.name: setting.default}))


def _edits(query: Sql) -> Iterator[Sql]:
    for part in query.walk():
        if part.tag is not None:
            yield query.without(part.tag)
        if part.kind == QUERY:
            yield part
        elif isinstance(part.kind, Kind) and part.parts:
            yield query.replacing(part, constant(part.kind, VALUES[part.kind][0]))
            inner = [below for below in part.walk() if below.kind == part.kind]
            yield from (query.replacing(part, below) for below in inner[1:4])


def _without_unread(case: Case) -> Case:
    words = set(re.findall(r"\w+", case.query.text))
    tables = [_narrowed(table, words) for table in case.world.tables if table.name in words]
    return replace(case, world=replace(case.world, tables=tuple(tables)))


def _narrowed(table: Table, words: set[str]) -> Table:
    names = {table.fields[0].name, *table.key, *words}
    kept = [position for position, field in enumerate(table.fields) if field.name in names]
    return replace(
        table,
        fields=tuple(table.fields[position] for position in kept),
        indexes=tuple(index for index in table.indexes if names.issuperset(index)),
        rows=tuple(tuple(row[position] for position in kept) for row in table.rows),
    )


def _smaller_worlds(case: Case) -> Iterator[Case]:
    tables = case.world.tables
    for pieces in (2, 4, 8):
        for position, table in enumerate(tables):
            rows, size = table.rows, max(1, len(table.rows) // pieces)
            for start in range(0, len(rows), size) if len(rows) > pieces // 4 else ():
                fewer = replace(table, rows=rows[:start] + rows[start + size :])
                changed = (*tables[:position], fewer, *tables[position + 1 :])
                yield replace(case, world=replace(case.world, tables=changed))
