"""A plan as one page of HTML, with no script and nothing to fetch."""

from thalweg.explain.page.page import Page

__all__ = ["Page"]
