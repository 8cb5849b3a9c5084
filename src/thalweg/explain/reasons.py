"""Why an operator runs in DuckDB, although its rows come from a source."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from math import inf

from thalweg.algebra.plan import Step, Transfer
from thalweg.algebra.relations import Materialize, Operator, Sort, With
from thalweg.algebra.scalars import Call, RuntimeFilter, Scalar, Verbatim, in_order
from thalweg.algebra.tables import LOCAL
from thalweg.algebra.windows import WindowCall
from thalweg.explain.labels import Labels, counted, duration
from thalweg.optimizer import Optimization, Settings
from thalweg.optimizer.pins import PENALTY
from thalweg.recursion import recursive
from thalweg.terminal import printable


class Cause(StrEnum):
    NOT_ALLOWED = "not allowed"
    NOT_SHIPPABLE = "not shippable"
    DEARER = "dearer"
    CHOSEN = "chosen"  # by a setting, or by taking an alternative plan


@dataclass(frozen=True)
class Reason:
    """Costs are estimated seconds to bring the operator's rows to DuckDB, inputs included."""

    operator: str
    source: str
    cause: Cause
    explanation: str
    function: str | None = None
    local_cost: float | None = None
    source_cost: float | None = None

    def __str__(self) -> str:
        return printable(f"{self.operator}: {self.explanation}")


class Reasons:
    """An operator is explained if a source could have produced one of its inputs."""

    def __init__(self, optimization: Optimization, settings: Settings, labels: Labels) -> None:
        self._context = optimization.context
        self._groups = optimization.costed_groups()
        self._settings = settings
        self._labels = labels

    def of(self, step: Step) -> Reason | None:
        """The reason of the source that came nearest to running the step, if any is near."""
        if step.engine != LOCAL or isinstance(step.operator, Transfer | Materialize | With):
            return None
        if isinstance(step.operator, Sort) and not isinstance(step.inputs[0].operator, Transfer):
            return None
        reasons = [
            self._reason(step, source)
            for source in self._context.sites.engines
            if source != LOCAL and any(self._makes(source, input) for input in step.inputs)
        ]
        return min(reasons, key=lambda reason: reason.source_cost or inf, default=None)

    def _makes(self, source: str, step: Step) -> bool:
        if isinstance(step.operator, Transfer | Materialize):
            return self._makes(source, step.inputs[0])
        return step.engine == source or self._cost_in(source, step) < inf

    def _cost_in(self, source: str, step: Step) -> float:
        group = self._groups.get(step.props) if step.props else None
        if group is None or group.props.outer or isinstance(step.operator, Sort):
            return inf
        costs = [
            sum([input.cost for input in member.inputs], member.cost)
            for member in group.physical
            if member.traits.convention.name == source
        ]
        penalty = PENALTY if self._settings.pin else inf
        there = min((cost % penalty for cost in costs if cost < inf), default=inf)
        return there + self._context.costs.fetch(source, step.rows, group.props.columns)

    def _reason(self, step: Step, source: str) -> Reason:
        operator, engine = step.operator, self._context.sites.engines[source]
        name, detail = self._labels.operator(operator)
        about = f"{name} {detail}".strip(), source
        assert isinstance(operator, Operator)
        if self._settings.pushdown == "none":
            return Reason(*about, Cause.CHOSEN, "pushdown is switched off")
        if self._context.sites.is_held_back(source, type(operator)):
            return Reason(
                *about, Cause.CHOSEN, f"such work has run for too long in {source} before"
            )
        if isinstance(operator, Sort):
            text = f"no index of {source} gives this order for less than the sort costs"
            return Reason(*about, Cause.NOT_ALLOWED, text)
        for scalar in operator.scalars():
            if (refused := self._refused(source, scalar)) is not None:
                function, described = self._described(refused)
                text = f"{described} is not on the allow-list of {source}"
                return Reason(*about, Cause.NOT_ALLOWED, text, function)
        if not engine.runs(operator):
            text = f"this kind of {name.lower()} is not on the allow-list of {source}"
            return Reason(*about, Cause.NOT_ALLOWED, text)
        if (cost := self._cost_in(source, step)) == inf:
            return Reason(*about, Cause.NOT_SHIPPABLE, self._obstacle(step, source))
        costs = f"{duration(cost)} in {source}, {duration(step.cost)} in {LOCAL}"
        if cost >= step.cost:
            return Reason(*about, Cause.DEARER, f"dearer: {costs}", None, step.cost, cost)
        chooser = "a pin" if self._settings.pin else "this alternative"
        return Reason(*about, Cause.CHOSEN, f"chosen by {chooser}: {costs}", None, step.cost, cost)

    @recursive
    def _refused(self, source: str, scalar: Scalar) -> Scalar | None:
        """The innermost part of a scalar that the source may not compute."""
        if isinstance(scalar, RuntimeFilter) or self._context.sites.evaluates(source, scalar):
            return None
        inner = (self._refused(source, arg) for arg in scalar.args)
        return next((found for found in inner if found is not None), scalar)

    def _described(self, scalar: Scalar) -> tuple[str | None, str]:
        text = self._labels.scalar(scalar)
        if not isinstance(scalar, Call):
            return None, f"{text}, of type {scalar.type},"
        if isinstance(scalar, Verbatim | WindowCall):
            return text, text
        types = ", ".join(dict.fromkeys(arg.type.name for arg in scalar.args))
        if scalar.name in ("cast", "try_cast"):
            return scalar.name, f"{scalar.name}({types} AS {scalar.type})"
        return scalar.name, f"{scalar.name} on {types}" if types else f"{scalar.name}()"

    def _obstacle(self, step: Step, source: str) -> str:
        engine = self._context.sites.engines[source]
        for input in step.inputs:
            if self._makes(source, input):
                if isinstance(input.operator, Materialize):
                    return f"its input from {source} is in DuckDB already, to supply keys"
                continue
            props = input.operator.props
            for column in in_order(props.columns):
                if not engine.accepts(column.type):
                    return f"{column}, of type {column.type}, cannot be shipped to {source}"
            if props.columns and self._context.costs.ship(source, input.rows, props.columns) == inf:
                rows = counted(input.rows, "row")
                return f"its other input, of about {rows}, is too large to ship to {source}"
            if isinstance(input.operator, Materialize):
                return f"its other input supplies keys, so it is not shipped to {source} as well"
        return f"the search found no way to bring its inputs together in {source}"
