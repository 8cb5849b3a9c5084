"""What the search must be told about the machines that run its plans."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic

from thalweg.cascades.expression import Expression, P
from thalweg.cascades.groups import Subset
from thalweg.cascades.traits import Convention, Trait


class Model(ABC, Generic[P]):
    """Costs and enforcers.

    An enforcer is a physical expression whose only input is the subset given. Its `traits` say
    what it delivers, those that it keeps from `input.traits` included.
    """

    conventions: Sequence[Convention] = ()
    """Those that a transfer may lead to."""

    @abstractmethod
    def cost(self, expression: Expression[P], props: P) -> float:
        """The cost of a physical expression without its inputs. `props` are its group's."""

    def next_conventions(self, origin: Convention, goal: Convention) -> Sequence[Convention]:
        """Those that a transfer may lead to on the way to a goal. Naming fewer saves time."""
        return self.conventions

    def transfer(self, input: Subset[P], target: Convention) -> Expression[P] | None:
        """The enforcer that moves the input straight to another convention, if one can."""
        return None

    def enforce(self, input: Subset[P], trait: Trait) -> Expression[P] | None:
        """The enforcer that gives the input a trait within its convention, if one can."""
        return None
