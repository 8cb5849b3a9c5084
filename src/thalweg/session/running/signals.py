"""The sessions that SIGTERM closes."""

from thalweg.signals import closed_on_sigterm

__all__ = ["closed_on_sigterm"]
