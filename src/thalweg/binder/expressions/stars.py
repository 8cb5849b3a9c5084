"""`*` and `COLUMNS(...)`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from thalweg.algebra.scalars import Literal, Scalar
from thalweg.algebra.spelling import quote
from thalweg.algebra.types import VARCHAR
from thalweg.binder.expressions import names
from thalweg.binder.expressions.expression import bind
from thalweg.binder.scalars.oracle import Oracle, constant_sql, nulls
from thalweg.binder.scope import Block, NamedValue
from thalweg.binder.syntax import (
    Columns,
    Expression,
    Form,
    Function,
    Lambda,
    Name,
    Node,
    Operation,
    Star,
    folded,
)
from thalweg.errors import QueryError


def expand(star: Star, block: Block) -> list[NamedValue]:
    entries, replaced = [], set()
    for entry in _candidates(star, block):
        key = folded(entry.name)
        paths = ((key,), (entry.table, key))
        if key in replaced or any(path[-2:] in paths for path in star.exclude):
            continue
        if key in star.replace:
            replaced.add(key)
            name, node = star.replace[key]
            entry = NamedValue(entry.table, name, bind(node, block))
        renamed = [name for path, name in star.rename.items() if path[-2:] in paths]
        entries.append(entry._replace(name=renamed[0]) if renamed else entry)
    return entries


def _candidates(star: Star, block: Block) -> Sequence[NamedValue]:
    if not star.qualifier:
        return _with_unmerged(star, block) if block.scope.merged else block.scope.star
    for source in block.scope.named([folded(part) for part in star.qualifier]):
        return source.entries
    struct = names.resolve(star.qualifier, block)
    fields = block.calls.oracle.describe(f"SELECT s.* FROM {nulls([('s', struct.type)])}")
    return [NamedValue("", name, names.member(struct, folded(name), block)) for name, _ in fields]


def _with_unmerged(star: Star, block: Block) -> Sequence[NamedValue]:
    """A USING column shows where its first table does. If that one is excluded, the next does:

    SELECT * EXCLUDE (a.id) FROM a JOIN b USING (id)
    """
    scope = block.scope
    hidden = {path[-2:] for path in star.exclude if len(path) > 1 and path[-1] in scope.merged}
    if not hidden:
        return scope.star
    entries, seen = [], set()
    for entry in (entry for source in scope.sources for entry in source.entries):
        key = folded(entry.name)
        if key not in scope.merged:
            entries.append(entry)
        elif (entry.table, key) not in hidden and key not in seen:
            seen.add(key)
            entries.append(entry._replace(value=scope.merged[key]))
    return entries


def is_pattern(node: Node) -> bool:
    """Whether it is `* LIKE 'a%'` or the like."""
    if not isinstance(node, Operation | Function | Form) or not node.args:
        return False
    if type(node) is Operation and node.name == "not":
        return is_pattern(node.args[0])
    return type(node.args[0]) is Star and len(node.args) > 1


def matching(pattern: Node, block: Block) -> list[NamedValue]:
    """The columns whose names match `* LIKE 'a%'`."""
    assert isinstance(pattern, Operation | Function | Form)
    inside = pattern.args[0] if type(pattern.args[0]) is not Star else pattern
    assert isinstance(inside, Operation | Function | Form)
    star, *rest = inside.args
    assert type(star) is Star
    inside.args = [Name(("name",)), *rest]
    try:
        return _chosen(Lambda(["name"], pattern), expand(star, block), block)
    finally:
        inside.args = [star, *rest]


def _chosen(test: Lambda, entries: Sequence[NamedValue], block: Block) -> list[NamedValue]:
    kept = _strings(bind(Function("list_filter", (_names(entries), test)), block), block)
    return [entry for entry in entries if entry.name in kept]


def _names(entries: Sequence[NamedValue]) -> Node:
    return Function("list_value", [Literal(entry.name, VARCHAR) for entry in entries])


def _strings(items: Scalar, block: Block) -> list[str]:
    rows = block.calls.oracle.ask_each_run(Oracle.rows, f"SELECT {constant_sql(items)}")
    strings: list[str] = rows[0][0]
    return strings


def selected(node: Columns, block: Block) -> list[NamedValue]:
    selector, entries = node.selector, block.scope.star
    if node.inner:
        return [NamedValue("", "", bind(selector, block)) for _ in _repetitions(node.inner, block)]
    if type(selector) is Star:
        return expand(selector, block)
    for star in node.stars:
        block.expansion[id(star)] = [bind(_names(expand(star, block)), block)]
    value = bind(selector, block)
    if type(value) is Literal:
        test = Function("regexp_matches", (Name(("name",)), value))
        return _chosen(Lambda(["name"], test), entries, block)
    wanted = {folded(name) for name in _strings(value, block)}
    return [entry for entry in entries if folded(entry.name) in wanted]


def repetitions(expression: Expression, block: Block) -> Iterator[NamedValue | None]:
    """Yields once for each column that the expression is to be bound for, or once with None."""
    return _repetitions(expression.columns, block)


def _repetitions(marks: Sequence[Columns], block: Block) -> Iterator[NamedValue | None]:
    if not marks:
        yield None
        return
    outer, block.expansion = block.expansion, {}
    repeated: Sequence[NamedValue | None] = [None]
    for mark in marks:
        entries = selected(mark, block)
        block.expansion[id(mark)] = [entry.value for entry in entries]
        repeated = repeated if mark.unpacked else entries
    for entry in repeated:
        if entry:
            block.expansion |= {id(mark): [entry.value] for mark in marks if not mark.unpacked}
        yield entry
    block.expansion = outer


def renamed(alias: str, entry: NamedValue, expression: Expression) -> str:
    r"""An alias of `COLUMNS('(.*)_id')`, in which \1 is what the pattern captured."""
    pattern = expression.columns[-1].selector
    if type(pattern) is not Literal:
        return alias.replace("\\0", entry.name)
    match = re.search(pattern.value, entry.name)
    if not match:
        raise QueryError(f"Cannot rename {quote(entry.name)} by the pattern {pattern}")
    return re.sub(r"\\(\d)", lambda g: match[int(g[1])] or "" if int(g[1]) else entry.name, alias)
