"""From a bound query to a plan: normalization, then a search by cost."""

from thalweg.optimizer.context import Context
from thalweg.optimizer.costs import CostModel
from thalweg.optimizer.rules import RULES
from thalweg.optimizer.search import Optimization
from thalweg.optimizer.settings import Settings

__all__ = ["RULES", "Context", "CostModel", "Optimization", "Settings"]
