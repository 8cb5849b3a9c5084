"""What an executed plan exercised: the rules that made it, and the work that it pushed."""

from collections.abc import Hashable, Iterator
from typing import Any

from thalweg.algebra.plan import Step
from thalweg.algebra.relations import Aggregate, Join, Relation
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Group, Rule, RuleSet
from thalweg.execution import Execution
from thalweg.execution.records import Movement
from thalweg.optimizer import RULES
from thalweg.optimizer.sites import expressions

PUSHES = ("join", "aggregate", "keys")


class Witness:
    """Its `rules` are the optimizer's own, but note which of them first made each operator."""

    def __init__(self) -> None:
        self._makers: dict[Hashable, str] = {}
        self.rules = RuleSet([self._watched(rule) for rule in RULES])

    def forget(self) -> None:
        self._makers.clear()

    def rules_behind(self, execution: Execution) -> set[str]:
        marks = (
            mark
            for step in _steps(execution)
            for mark in (_mark(step.operator), (_mark(step.operator), step.engine, step.note))
        )
        return {self._makers[mark] for mark in marks if mark in self._makers}

    def _watched(self, rule: Rule) -> Rule:
        def function(context: Any, *bound: Relation) -> Iterator[Any]:
            for made in rule.function(context, *bound):
                if rule.phase == "exploration":
                    marks = {*_marks(made, into_groups=False)} - {*_marks(bound[0])}
                else:
                    marks = {(_mark(made.operator), made.traits.convention.name, made.note)}
                self._makers = dict.fromkeys(marks, rule.name) | self._makers
                yield made

        return Rule(rule.name, rule.phase, rule.pattern, function)


def features_of(execution: Execution) -> set[str]:
    remote = [step.operator for step in _steps(execution) if step.engine != LOCAL]
    sent = {(r.movement, bool(r.note)) for r in execution.journal.records}
    found = {
        "join": any(isinstance(operator, Join) for operator in remote),
        "aggregate": any(isinstance(operator, Aggregate) for operator in remote),
        "keys": (Movement.KEYS, False) in sent,
        "shipment": (Movement.SHIP, False) in sent,
        "shipping fallback": (Movement.SHIP, True) in sent,
        "a new plan for the rest": any(
            "estimated" in change.cause for change in execution.journal.changes
        ),
        "a fragment given up": any(
            "given up" in change.cause for change in execution.journal.changes
        ),
        "a fetch broken off": any(
            record.note == "broken off" for record in execution.journal.records
        ),
        "spark": any(step.engine == "spark_db" for step in _steps(execution)),
        "files read by a cluster": any("same files" in step.note for step in _steps(execution)),
        "several statements": any(
            len(record.statements) > 1 for record in execution.journal.records
        ),
    }
    return {name for name, present in found.items() if present}


def _steps(execution: Execution) -> Iterator[Step]:
    *_, root = execution.fragments.of_step
    return root.walk()


def _mark(operator: Relation) -> Hashable:
    return type(operator), operator.signature()


def _marks(relation: Relation, into_groups: bool = True) -> Iterator[Hashable]:
    if into_groups or not isinstance(relation, Group):
        yield _mark(operator := expressions(relation)[0])
        for input in operator.inputs:
            yield from _marks(input, into_groups)
