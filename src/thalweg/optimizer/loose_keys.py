"""What a join's conditions other than equalities say of the rows of one side.

Of the rows of `t`, for example:

    t.ts >= w.lo AND t.ts < w.hi        t.ts lies in a range for each row of w
    t.code LIKE w.prefix || '%'         so does t.code
    list_contains(w.ids, t.id)          t.id is an element of a list
    t.a = w.x OR t.b = w.x              t.a is a key, or t.b is
    t.a = 1 OR w.y = 2                  t.a is 1, or t's join key is that of such a row of w
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from thalweg.algebra.equality import converted_keys, element_type, interchangeable, join_keys
from thalweg.algebra.properties import Columns, null_rejected
from thalweg.algebra.runtime_filters import (
    SOME_BUFFER,
    AnyFilter,
    Elements,
    Span,
    as_pair,
    filter_by,
)
from thalweg.algebra.scalars import (
    Call,
    Scalar,
    Verbatim,
    any_of,
    conjuncts,
    is_call,
    operands_of,
    predicate,
)
from thalweg.algebra.spelling import LIST_TESTS
from thalweg.algebra.types import VARCHAR
from thalweg.optimizer.bounds.number_lines import step
from thalweg.optimizer.bounds.solving import intersection, is_open, solved
from thalweg.optimizer.normalize.conditions import movable

KeyPair = tuple[Scalar, Scalar]
ThroughJoin = Callable[[Sequence[Scalar]], KeyPair | None]
"""Given conditions on other tables, the join keys of those of their rows that pass."""

_MAX_BRANCHES = 8  # each sends a key set of its own
_PAST_PREFIX = (  # left open where the next character might not exist
    "(CASE WHEN unicode(right({0}, 1)) BETWEEN 0 AND 55294"
    " THEN {0}[:-2] || chr(unicode(right({0}, 1)) + 1) END)"
)


def loose_keys(
    conditions: Sequence[Scalar],
    own: Columns,
    others: Columns,
    through_join: ThroughJoin = lambda _: None,
) -> Iterator[KeyPair]:
    """Pairs of a scalar over `own` and its key over `others`. Equalities are left to the caller."""
    for condition in filter(movable, conditions):
        if condition.columns.isdisjoint(own) or any(_equal_keys(condition, own, others)):
            continue
        if len(branches := _branches(condition)) == 1:
            found = _element(condition, own) or _prefixed(condition, own) or solved(condition, own)
        else:
            found = _either(branches, own, others, through_join) or _optional_bound(
                branches, conditions, own
            )
        if found and (type(found[0]) is AnyFilter or _reads_only(found[1], others)):
            yield found


def all_keys(conditions: Sequence[Scalar], own: Columns, others: Columns) -> list[KeyPair]:
    """The equalities too, with one key for each scalar."""
    equal = [pair for c in conditions if movable(c) for pair in _equal_keys(c, own, others)]
    return combined([*equal, *loose_keys(conditions, own, others)])


def combined(pairs: Iterable[KeyPair]) -> list[KeyPair]:
    """One key for each scalar: its last exact one, or else what all its ranges leave."""
    keys: dict[Scalar, Scalar] = {}
    for operand, key in pairs:
        known = keys.get(operand)
        if known is None or not isinstance(key, Span):
            keys[operand] = key
        elif isinstance(known, Span):
            keys[operand] = intersection(known, key)
    return [*keys.items()]


def _reads_only(scalar: Scalar, columns: Columns) -> bool:
    return bool(scalar.columns) and scalar.columns <= columns


def _equal_keys(condition: Scalar, own: Columns, others: Columns) -> Iterator[KeyPair]:
    yield from join_keys([condition], own, others)
    for mine, key in converted_keys(condition):
        if _reads_only(mine, own) and _reads_only(key, others):
            yield mine, key


def _branches(condition: Scalar) -> Sequence[Scalar]:
    if not is_call(condition, "in"):
        return operands_of("or", condition)
    operand, *values = condition.args
    # IN compares in a type that suits all of its values, so only exact ones are taken apart.
    if len(values) > _MAX_BRANCHES or not all(
        interchangeable(operand.type, v.type) for v in values
    ):
        return [condition]
    return [predicate("=", operand, value) for value in values]


def _element(condition: Scalar, own: Columns) -> KeyPair | None:
    if type(condition) is not Call or condition.name not in LIST_TESTS:
        return None
    items, operand = condition.args
    kind = element_type(items.type)
    if kind is None or not _reads_only(operand, own):
        return None
    return (
        (operand, Elements("unnest", (items,), kind))
        if interchangeable(kind, operand.type)
        else None
    )


def _prefixed(condition: Scalar, own: Columns) -> KeyPair | None:
    """Text that starts with 'ab' lies from 'ab' to 'ac'."""
    if not (is_call(condition, "starts_with") or is_call(condition, "like")):
        return None
    text, start = condition.args
    if not (text.type is start.type is VARCHAR and _reads_only(text, own)):
        return None
    if is_call(condition, "like"):
        start = Verbatim("regexp_extract({}, '^[^%_]*')", (start,), VARCHAR)
    return text, Span.of(start, Verbatim(_PAST_PREFIX, (start,), VARCHAR), (start,))


def _either(
    branches: Sequence[Scalar], own: Columns, others: Columns, through_join: ThroughJoin
) -> KeyPair | None:
    if len(branches) > _MAX_BRANCHES:
        return None
    tests: list[list[Scalar]] = []
    for terms in map(conjuncts, branches):
        plain = [term for term in terms if _reads_only(term, own)]
        foreign = [term for term in terms if term.columns and term.columns.isdisjoint(own)]
        pairs = [pair for pair in all_keys(terms, own, others) if type(pair[0]) is not AnyFilter]
        if not pairs and foreign and not plain:
            pairs = [*filter(None, [through_join(foreign)])]
        if not pairs and not plain:
            return None
        tests.append([*plain, *(filter_by([pair], SOME_BUFFER) for pair in pairs)])
    either = AnyFilter.of(tests)
    return as_pair(either) if either else None


def _optional_bound(
    branches: Sequence[Scalar], beside: Sequence[Scalar], own: Columns
) -> KeyPair | None:
    """`t.ts < w.hi OR w.hi IS NULL` is a bound that some rows of `w` leave open.

    A null `t.ts` would pass it too, so another condition must rule that out.
    """
    mine = [branch for branch in branches if not branch.columns.isdisjoint(own)]
    found = solved(mine[0], own) if len(mine) == 1 else None
    if found is None or found[0] not in null_rejected(beside):
        return None
    operand, span = found
    waived = any_of([branch for branch in branches if branch is not mine[0]])
    low, high = (
        bound
        if is_open(bound)
        else step("(CASE WHEN {1} THEN NULL ELSE {0} END)", bound, waived, type=bound.type)
        for bound in (span.low, span.high)
    )
    return operand, Span.of(low, high, ())
