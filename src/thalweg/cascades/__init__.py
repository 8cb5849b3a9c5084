"""A search kernel: ORCA's Cascades jobs with Calcite's conventions. It knows nothing of SQL."""

from thalweg.cascades.conversion import EXPAND_CONVERSION
from thalweg.cascades.display import state_diagrams
from thalweg.cascades.expression import Binary, Expression, Nary, Unary
from thalweg.cascades.groups import Group, Subset, change_traits
from thalweg.cascades.model import Model
from thalweg.cascades.patterns import ANY, Pattern
from thalweg.cascades.planner import Counts, Planner, Stage
from thalweg.cascades.plans import NoPlanError, Plan
from thalweg.cascades.rules import Rule, RuleSet, converter_rule, rule
from thalweg.cascades.trace import Trace
from thalweg.cascades.traits import NONE, Convention, Ordering, Trait, TraitSet

__all__ = [
    "ANY",
    "EXPAND_CONVERSION",
    "NONE",
    "Binary",
    "Convention",
    "Counts",
    "Expression",
    "Group",
    "Model",
    "Nary",
    "NoPlanError",
    "Ordering",
    "Pattern",
    "Plan",
    "Planner",
    "Rule",
    "RuleSet",
    "Stage",
    "Subset",
    "Trace",
    "Trait",
    "TraitSet",
    "Unary",
    "change_traits",
    "converter_rule",
    "rule",
    "state_diagrams",
]
