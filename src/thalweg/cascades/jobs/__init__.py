"""The seven jobs. Each is a state machine, whose table stands below its actions."""

from thalweg.cascades.jobs.exploration import GroupExploration, GroupExpressionExploration
from thalweg.cascades.jobs.implementation import GroupExpressionImplementation, GroupImplementation
from thalweg.cascades.jobs.optimization import GroupExpressionOptimization, GroupOptimization
from thalweg.cascades.jobs.transformation import Transformation

__all__ = [
    "GroupExploration",
    "GroupExpressionExploration",
    "GroupExpressionImplementation",
    "GroupExpressionOptimization",
    "GroupImplementation",
    "GroupOptimization",
    "Transformation",
]
