"""Questions to a server, put so that many share a round trip.

An inquiry is a generator. It yields the questions that it can ask with what it knows so far, and is
resumed once they are answered. Several that run `together` take as many trips as the longest does.
Each engine has its own class of question, which holds a statement and later its answer.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any, TypeAlias, TypeVar

from thalweg.errors import Error

Q = TypeVar("Q")
T = TypeVar("T")
U = TypeVar("U")

Asking: TypeAlias = Generator[Sequence[Q], None, T]


def asking(question: Q) -> Asking[Q, Q]:
    yield [question]
    return question


def given(known: T) -> Asking[Any, T]:
    """For a place where there is nothing to ask."""
    yield []
    return known


def both(first: Asking[Q, T], second: Asking[Q, U]) -> Asking[Q, tuple[T, U]]:
    """Like `together`, where neither is of use without the other."""
    inquiries: list[Asking[Q, Any]] = [first, second]
    one, other = map(succeeded, (yield from together(inquiries)))
    return one, other


def together(inquiries: Sequence[Asking[Q, T]]) -> Asking[Q, list[T | Error]]:
    """What each finds. The error of one takes its place, and does not stop the others."""
    outcomes: dict[Asking[Q, T], T | Error] = {}
    while True:
        questions: list[Q] = []
        for inquiry in inquiries:
            if inquiry in outcomes:
                continue
            try:
                questions += _next_questions(inquiry)
            except StopIteration as end:
                outcomes[inquiry] = end.value
            except Error as error:
                outcomes[inquiry] = error
        if not questions:
            return [outcomes[inquiry] for inquiry in inquiries]
        yield questions


def _next_questions(inquiry: Asking[Q, T]) -> Sequence[Q]:
    """An inquiry that has nothing to ask at one step goes straight on to the next."""
    while not (questions := next(inquiry)):
        pass
    return questions


def succeeded(outcome: T | Error) -> T:
    if isinstance(outcome, Error):
        raise outcome
    return outcome
