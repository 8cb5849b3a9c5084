"""SQLite as a source.

SQLite has integers, doubles, text and blobs, and lets any column hold any of them. Statements
read each column through a guard, and hold DuckDB's other types like this:

    BOOLEAN            0 or 1
    DECIMAL            an integer count of its smallest unit
    past 64 bits       that integer's digits, as text
    NaN                the text 'NaN', which sorts last and equals itself, as in DuckDB
    dates and times    ISO text with one spelling per value; instants are in UTC

Usual values stay within SQLite's own functions. The rest take a slow path through Python.
"""

from thalweg.engines.sqlite.engine import SqliteEngine

__all__ = ["SqliteEngine"]
