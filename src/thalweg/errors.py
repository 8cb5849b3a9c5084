"""Everything that Thalweg raises at its users."""

from thalweg.terminal import LAYOUT, printable


class Error(Exception):
    """The base of every error. Its message names the cause and never holds a password."""

    def __str__(self) -> str:
        """It may quote a value or a name from a source, which must not drive the terminal."""
        return printable(super().__str__(), LAYOUT)


class QueryError(Error):
    """The SQL is wrong, names something unknown, or is past a stated limit."""


class SourceError(Error):
    """A source cannot be reached or read."""


class DataError(Error):
    """A value does not fit its type, or an expression failed on it."""


class UnreadableColumn(SourceError, DataError):
    """A query uses a column of a file whose values can be read in two ways, or in none."""


class Cancelled(Error):
    """The query was interrupted or ran out of time."""


class StaleCatalog(SourceError):
    """A table changed since it was last looked up, so the plan must be made again."""
