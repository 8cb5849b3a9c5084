"""Real servers, data and an oracle for the tests and the benchmarks. Not part of the package."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
SHARED = REPOSITORY.parent / "shared"
"""Public query suites and hazard cases, which live beside the repository."""
