"""Finds a kept plan for a statement that comes again, or keeps the one that is made for it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from contextlib import ExitStack
from typing import Any

from thalweg.algebra.parameters import Trace
from thalweg.algebra.plan import PhysicalPlan
from thalweg.algebra.tables import LOCAL
from thalweg.binder import Parameters, Statement, View
from thalweg.binder.catalog import Resolution
from thalweg.binder.scalars.parameters import by_key
from thalweg.binder.scalars.rebinding import Rebinding
from thalweg.engines.interface import Engine
from thalweg.optimizer import Optimization
from thalweg.optimizer.history.store import History
from thalweg.optimizer.reuse import PlanTemplate
from thalweg.session.catalog.session_catalog import SessionCatalog
from thalweg.session.config.hints import Hints
from thalweg.session.config.options import Options
from thalweg.session.planning.plan_cache import BYTES_PER_CHARACTER, KeptPlan, PlanCache

_LONGEST_LIST = 1_000  # each length has plans of its own, and longer lists seldom have the same
_STEP_BYTES, _VALUE_BYTES = 3_000, 300  # roughly; a column's estimate counts as a value


class SessionPlans:
    """One session's use of the shared cache."""

    def __init__(
        self, cache: PlanCache, history: History, catalog: SessionCatalog, options: Options
    ) -> None:
        self.cache = cache
        self.history = history
        self.catalog = catalog
        # A user's rule may go by anything, such as whether a copy of a table is still fresh.
        self._has_own_rules = bool(options.rules)
        chosen = options.pushdown, options.disabled_rules, options.pin
        self._options: object = repr(chosen), options.cost_model

    def search(self, statement: Statement, parameters: Parameters, hints: Hints) -> Search | None:
        """None if its plan can be neither found nor kept. Call it before looking names up."""
        local, given = self.catalog.local_session, by_key(parameters)
        definitions = local.engine.macros_and_types
        version, transaction = definitions.version, local.transaction
        if self._has_own_rules or statement.open_pivots or definitions.changed_since(version):
            return None
        if transaction is not None and transaction.macros_and_types.may_differ:
            return None
        forms = tuple([(key, type(value), _length(value)) for key, value in given.items()])
        if any(length > _LONGEST_LIST for _, _, length in forms):
            return None
        hinted = repr([hint for hint in hints.items() if hint[0] != "timeout"])
        session = self._options, local.time_zone, local.search_path, version
        key: tuple[object, ...] = statement.text, forms, hinted, session
        return Search(self, key, statement, given, version)


class Search:
    """One attempt to run one statement."""

    def __init__(
        self,
        plans: SessionPlans,
        key: Hashable,
        statement: Statement,
        given: Mapping[str, Any],
        macros_version: int,
    ) -> None:
        self._cache, self._history, self._catalog = plans.cache, plans.history, plans.catalog
        self._key = key
        self._statement = statement
        self._given = given
        self._macros_version = macros_version
        self._generation = self._cache.generation
        self._found: KeptPlan | None = None

    def find(self, resolution: Resolution) -> tuple[PhysicalPlan, Mapping[str, Engine]] | None:
        """A plan with the statement's values in place, and the engines that it runs on."""
        basis, catalog = self._basis(resolution), self._catalog
        candidates = [kept for kept in self._cache.plans(self._key) if kept.basis == basis]
        if not candidates:
            return None
        engines = candidates[0].template.engines
        sources = {name: engine for name, engine in engines.items() if name != LOCAL}
        lessons = self._history.lessons_on(resolution.tables, sources)
        with ExitStack() as cursors:
            describing = catalog.local_session.describing
            rebinding = Rebinding(
                self._given, lambda: cursors.enter_context(describing()), catalog.cursor
            )
            for kept in candidates:
                template = kept.template
                values = rebinding.values(template.given, template.derivations)
                if values is not None and (plan := template.filled(values, lessons)):
                    self._found = kept
                    return plan, engines
        return None

    def discard_found(self) -> None:
        assert self._found is not None
        self._cache.discard(self._key, self._found)

    def prepare(
        self, optimization: Optimization, trace: Trace, resolution: Resolution
    ) -> KeptPlan | None:
        """What to `keep`. It is made before the plan runs, which reads every value."""
        has_changed = self._catalog.local.macros_and_types.changed_since(self._macros_version)
        if has_changed or optimization.context.sites.clusters:  # which may come and go
            return None
        template = PlanTemplate(optimization, trace)
        return KeptPlan(template, self._basis(resolution), self._size(template, resolution))

    def keep(self, plan: KeptPlan) -> None:
        self._cache.keep(self._key, plan, self._generation)

    def _basis(self, resolution: Resolution) -> tuple[object, ...]:
        """A table, file or view that has changed is another object."""
        return self._catalog.local.profile, *[found.target for found in resolution]

    def _size(self, template: PlanTemplate, resolution: Resolution) -> int:
        views = [found.target.query for found in resolution if isinstance(found.target, View)]
        characters = sum([len(query.text) for query in (self._statement, *views)])
        steps = [*template.plan.root.walk()]
        columns = sum([len(step.props.columns) for step in steps if step.props])
        values = [literal.value for literal in template.values.values()]
        text = sum([len(value) for value in values if isinstance(value, str | bytes)])
        objects = _STEP_BYTES * len(steps) + _VALUE_BYTES * (columns + len(values))
        return BYTES_PER_CHARACTER * characters + objects + text


def _length(value: object) -> int:
    return len(value) if isinstance(value, list | tuple) else 0
