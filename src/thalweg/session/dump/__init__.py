"""One JSON document with all that a planning run was told, and its replay with no database."""

from thalweg.session.dump.recording import dump
from thalweg.session.dump.replaying import replay

__all__ = ["dump", "replay"]
