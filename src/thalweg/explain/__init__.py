"""Plans, as people read them."""

from thalweg.explain.plan import Plan

__all__ = ["Plan"]
