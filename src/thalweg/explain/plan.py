"""What `explain` returns."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, Protocol

from thalweg.algebra.plan import PhysicalPlan, Step
from thalweg.algebra.relations import Opaque, Scan, walk
from thalweg.cascades import Trace
from thalweg.engines.interface import Engine
from thalweg.errors import QueryError
from thalweg.execution import Fragments, Stats
from thalweg.explain.labels import Labels
from thalweg.explain.outline import Analysis, Node, Outline
from thalweg.explain.page import Page
from thalweg.explain.reasons import Reason, Reasons
from thalweg.explain.text import to_shape, to_text
from thalweg.optimizer import Optimization, Settings
from thalweg.optimizer.physical import Placed
from thalweg.recursion import refusing_deep_queries
from thalweg.terminal import printable

_JSON_VERSION = 1
_DRAWS = 60  # plans taken from the memo for each distinct one that is wanted


class Origin(Protocol):
    """The search that made a plan, and the session that can run it."""

    engines: Mapping[str, Engine]
    settings: Settings
    optimization: Optimization

    @property
    def sql(self) -> str: ...

    def run(self, plan: PhysicalPlan) -> Any: ...

    def analyze(self, plan: PhysicalPlan, count_in_sources: bool) -> Analysis: ...

    def dump(self, values: bool) -> str: ...

    def stoppable(self) -> AbstractContextManager[object]: ...


class Plan:
    """A query's plan. Nothing is worked out for display until it is asked for."""

    def __init__(
        self, origin: Origin, physical: PhysicalPlan, analysis: Analysis | None = None
    ) -> None:
        self._origin = origin
        self._analysis = analysis
        self.physical = physical

    @property
    def cost(self) -> float:
        """Estimated seconds."""
        return self.physical.root.cost

    @property
    def opaque(self) -> bool:
        """Whether some part is handed to DuckDB without being modelled."""
        return any(isinstance(step.operator, Opaque) for step in self.physical.root.walk())

    @property
    def stats(self) -> Stats | None:
        """Set if the plan was analyzed."""
        return self._analysis.stats if self._analysis else None

    @property
    def root(self) -> Node:
        return self._outline.root

    @cached_property
    def _outline(self) -> Outline:
        return Outline(self.physical, self._origin.engines, self._analysis)

    # Running

    def run(self) -> Any:
        """The `Result` of this very plan."""
        return self._origin.run(self.physical)

    def analyze(self, count_in_sources: bool = False) -> Plan:
        """Run the plan, discard its rows, and give it again with actual rows and times.

        With `count_in_sources`, each source is then sent one more query for each operator in it.
        """
        return Plan(
            self._origin, self.physical, self._origin.analyze(self.physical, count_in_sources)
        )

    # Seeing why

    def alternatives(self, count: int = 3) -> list[Plan]:
        """The cheapest plans that divide the work differently, the chosen one first."""
        if not isinstance(count, int) or count < 1:
            raise QueryError("The number of alternatives must be at least 1")
        distinct: dict[Hashable, Plan] = {}
        with self._origin.stoppable():
            for physical in self._origin.optimization.alternatives(count * _DRAWS):
                distinct.setdefault(_division(physical), Plan(self._origin, physical))
        return list(distinct.values())[:count]

    def why_local(self) -> list[Reason]:
        """For each operator that DuckDB runs on a source's rows, why the source does not."""
        with self._origin.stoppable():
            return list(self._reasons.values())

    @cached_property
    def _reasons(self) -> dict[Step, Reason]:
        reasons = Reasons(self._origin.optimization, self._origin.settings, self._outline.labels)
        return {step: found for step in self.physical.root.walk() if (found := reasons.of(step))}

    @property
    def trace(self) -> Trace:
        """The search's jobs, state changes and rule firings. `summary()` totals them by rule."""
        if (trace := self._origin.optimization.planner.trace) is None:
            raise QueryError("No trace was kept: explain the query with trace=True")
        steps = [step._replace(subject=printable(step.subject)) for step in trace.steps]
        return replace(trace, steps=steps)

    def memo_text(self) -> str:
        """Each group of the memo, and each of its subsets with its traits, marks and winner."""
        return printable(self._origin.optimization.planner.to_text(_memo_label), "\n")

    def memo_graphviz(self) -> str:
        return printable(self._origin.optimization.planner.to_graphviz(_memo_label), "\n")

    def dump(self, *, values: bool = True) -> str:
        """JSON from which `replay` plans the query again, with no database.

        Without `values` it holds none from the data, stand-ins take the place of the query's own,
        and its estimates may differ.
        """
        return self._origin.dump(values)

    # Pictures

    def shape(self) -> str:
        """The operators and their engines, with no figures."""
        return to_shape(self.root)

    @refusing_deep_queries()  # Python's `json` can neither write nor read some hundreds of levels
    def to_json(self) -> str:
        """The tree of operators, the fragments with their SQL, and what flows between them."""
        outline = self._outline
        document = {
            "version": _JSON_VERSION,
            "columns": self.physical.names,
            "cost": self.cost,
            **_as_data(outline),
        }
        if outline.stats is not None:
            document["changes"] = [
                {"at": at, "cause": cause, "plan": later and _as_data(later)}
                for at, cause, later in outline.changes
            ]
        return json.dumps(document, indent=2)

    def to_html(self) -> str:
        """One self-contained page."""
        return Page(self._origin.sql, self._outline, self._reasons).document()

    def _repr_html_(self) -> str:
        return Page(self._origin.sql, self._outline, self._reasons).embeddable()

    def __str__(self) -> str:
        return to_text(self._outline)

    __repr__ = __str__


def _as_data(outline: Outline) -> dict[str, Any]:
    return {
        "root": asdict(outline.root),
        "fragments": [{k: v for k, v in vars(f).items() if k != "root"} for f in outline.fragments],
        "flows": [asdict(flow) for flow in outline.flows],
    }


def _division(plan: PhysicalPlan) -> Hashable:
    """What each engine is given. Engines order their own joins, so that is no difference."""
    return frozenset(
        Counter(
            (
                fragment.engine,
                len(fragment.key_sets),
                *sorted(
                    operator.table.name if isinstance(operator, Scan) else type(operator).__name__
                    for operator in walk(fragment.relation)
                ),
            )
            for fragment in Fragments(plan).all
        ).items()
    )


def _memo_label(expression: Any) -> str:
    placed = isinstance(expression, Placed)
    operator = expression.operator if placed else expression
    inputs = f"[{', '.join(repr(getattr(i, 'group', i)) for i in expression.inputs)}]"
    where = [f"in {expression.traits.convention}", expression.note] if placed else []
    name, detail = Labels().operator(operator)
    words = [name, "" if placed and expression.inputs else detail, inputs.replace("[]", ""), *where]
    return printable(" ".join(filter(None, words)))
