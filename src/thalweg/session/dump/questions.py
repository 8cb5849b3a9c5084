"""What the search asks an engine that neither its tables nor its kind can answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from typing import Any, TypeVar

from thalweg.algebra.relations import Join, Operator, Scan, SetOperation
from thalweg.algebra.scalars import Call, Column, Scalar
from thalweg.engines.interface import Engine, KeyValues

E = TypeVar("E", bound=Engine)
Answers = dict[str, Any]

SAMPLES = ("selectivity", "rows_pass", "index_gives_order")
ABILITIES = ("runs", "evaluates", "accepts", "indexed")
"""Asked too of an engine whose kind is not built in."""


def recording(engine: E, methods: Iterable[str], answers: Answers) -> E:
    """A twin of the engine that notes its answers."""

    def ask(method: str, *args: Any) -> Any:
        answer = getattr(engine, method)(*args)
        if answer is not None:
            answers[_question(method, args)] = answer
        return answer

    return _intercept(copy(engine), methods, ask)


def answer_from(engine: Engine, methods: Iterable[str], answers: Answers) -> None:
    """Another version of the optimizer may ask what was not recorded. It gets a cautious answer."""

    def answer(method: str, *args: Any) -> Any:
        return answers.get(_question(method, args), _cautious_answer(method, args[0]))

    _intercept(engine, methods, answer)


def _cautious_answer(method: str, subject: object) -> bool | None:
    """There is no sample, and an engine does nothing but hand over the columns of its tables."""
    return None if method in SAMPLES else isinstance(subject, Scan | Column)


def _intercept(engine: E, methods: Iterable[str], ask: Callable[..., Any]) -> E:
    for method in methods:
        setattr(engine, method, partial(ask, method))
    return engine


def _question(method: str, args: Iterable[Any]) -> str:
    return f"{method}({_spelled(args)})"


def _spelled(subject: Any) -> str:
    """Text that is the same in every process, and tells apart what an engine might."""
    match subject:
        case Call():
            distinct = "distinct " if subject.detail is True else ""
            return f"{subject.name}({distinct}{_spelled(subject.args)})::{subject.type}"
        case Scalar():
            return f"{subject!r}::{subject.type}"
        case Scan():
            return subject.table.name
        case Operator():
            kind = subject.kind.name if isinstance(subject, Join | SetOperation) else ""
            return f"{type(subject).__name__}{kind}({_spelled([*subject.scalars()])})"
        case KeyValues():  # which are values from the data
            return f"{len(subject.values)} of {_spelled(subject.key)}"
        case tuple() | list():
            return ", ".join(map(_spelled, subject))
    return repr(subject)
