"""PostgreSQL as a source."""

from thalweg.engines.postgres.engine import PostgresEngine

__all__ = ["PostgresEngine"]
