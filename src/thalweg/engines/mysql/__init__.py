"""MySQL and MariaDB as a source."""

from thalweg.engines.mysql.engine import MySqlEngine

__all__ = ["MySqlEngine"]
