"""Keep a new plan from sending a fragment that has been given up before."""

from __future__ import annotations

from thalweg.algebra.plan import PhysicalPlan, Transfer
from thalweg.algebra.relations import Materialize
from thalweg.algebra.tables import LOCAL
from thalweg.optimizer.history.fingerprints import Fingerprints
from thalweg.optimizer.history.lessons import fragment_digest
from thalweg.optimizer.settings import Settings
from thalweg.optimizer.sites import Restraint


def restraints_against_overruns(
    plan: PhysicalPlan, settings: Settings
) -> dict[str, Restraint] | None:
    """Tighter restraints to plan with, unless the plan can stand.

    A source loses its joins first, since keys alone may still spare most of its rows.
    """
    overruns, restraints = settings.lessons.overruns, settings.restraints
    if not overruns or plan.adapter is None:
        return None
    fingerprints = Fingerprints()
    sources = {step.engine for step in plan.root.walk()} - {LOCAL}
    for step in plan.root.walk():
        if not isinstance(step.operator, Transfer | Materialize):
            continue
        top = step.inputs[0]
        if isinstance(top.operator, Transfer):
            continue  # it only passes on the rows of the fragment below
        overrun = overruns.get(fragment_digest(top, fingerprints))
        if overrun is None or not overrun.was_at_fault:
            continue
        tighter = {
            source: restraints[source].tighter() if source in restraints else Restraint.NO_JOINS
            for source in (sources if top.engine == LOCAL else [top.engine])
        }
        if tighter.items() - restraints.items():
            return {**restraints, **tighter}
    return None
