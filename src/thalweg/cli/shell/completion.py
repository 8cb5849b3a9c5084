"""What Tab offers: sources, tables, columns, keywords and functions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from thalweg.algebra.spelling import quote
from thalweg.cli.shell import commands
from thalweg.errors import Error
from thalweg.session.session import Session
from thalweg.terminal import printable

_NAME = r'(?:\w+|"[^"]+")'
_PART = re.compile(r'"(?:[^"]|"")*"|[^.]+')
_TYPED = re.compile(rf'((?:{_NAME}\.)*)("[^"]*|\w*)$')
_BEFORE_TABLE = (
    r"(?:\b(?:from|join|into|update|table|describe|summarize|copy|detach)|^\.\w+|^\\\w+)"
)
_MENTION = re.compile(
    rf"(?:{_BEFORE_TABLE}\s|,)\s*({_NAME}(?:\.{_NAME})*)(?=(?:\s+(?:as\s+)?({_NAME}))?)", re.I
)


class Names(Completer):
    """It asks the sources only when Tab is pressed, and remembers until the next statement."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.forget()

    def forget(self) -> None:
        self._tables: dict[str, list[str]] = {}
        self._columns: dict[str, list[str]] = {}

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if re.fullmatch(r"[.\\]\S*", before):
            yield from (Completion(n, -len(before)) for n in commands.NAMES if n.startswith(before))
            return
        typed = _TYPED.search(before)
        assert typed is not None
        qualifier, start = _plain(typed[1]).removesuffix("."), _plain(typed[2])
        wants_table = re.search(rf"{_BEFORE_TABLE}\s+$", before[: typed.start()], re.I)
        offers = dict.fromkeys(
            () if wants_table else self._in_scope(document.text, qualifier), "column"
        )
        offers |= self._within(qualifier)
        for name, kind in offers.items():
            if name.lower().startswith(start):
                written = self._written(name)
                yield Completion(written, -len(typed[2]), printable(written), kind)
        if start and not qualifier and not wants_table:
            for word, kind in self._words.items():
                if word.startswith(start) and word not in offers:
                    spelled = word.upper() if typed[2].isupper() else word
                    yield Completion(spelled, -len(typed[2]), display_meta=kind)

    def _within(self, qualifier: str) -> dict[str, str]:
        """The next part of the names that begin with a qualifier."""
        if not qualifier:
            return dict.fromkeys(self._listed(""), "table") | self._session.sources
        prefix = f"{qualifier}."
        names = self._listed(qualifier.partition(".")[0])
        paths = ([_unquoted(part) for part in _PART.findall(name)] for name in names)
        depth = prefix.count(".")
        return {
            path[depth]: "schema" if path[depth + 1 :] else "table"
            for path in paths
            if f"{'.'.join(path[:depth]).lower()}." == prefix and path[depth:]
        }

    def _listed(self, source: str) -> list[str]:
        """One source's tables, or the local ones."""
        if source not in self._tables:
            catalog = self._session.catalog
            self._tables[source] = []
            with suppress(Error):
                local = [
                    name for schema, name in catalog.local_session.table_names() if schema is None
                ]
                self._tables[source] = (
                    self._session.tables(source) if source else catalog.views.names + local
                )
        return self._tables[source]

    def _in_scope(self, text: str, qualifier: str) -> Iterator[str]:
        """The columns of the tables that the statement mentions."""
        for table, alias in _MENTION.findall(text):
            if qualifier in ("", _plain(alias), _plain(table), _plain(table).rpartition(".")[2]):
                if table not in self._columns:
                    self._columns[table] = []
                    with suppress(Error):
                        self._columns[table] = [
                            r[0] for r in self._session.sql(f"DESCRIBE {table}")
                        ]
                yield from self._columns[table]

    def _written(self, name: str) -> str:
        bare = re.fullmatch(r"[^\W\d]\w*", name) and self._words.get(name.lower()) != "reserved"
        return name if bare else quote(name)

    @cached_property
    def _words(self) -> dict[str, str]:
        return dict(
            self._session.sql(
                "SELECT keyword_name, if(keyword_category = 'reserved', 'reserved', 'keyword') AS k"
                " FROM duckdb_keywords() UNION SELECT function_name, 'function'"
                " FROM duckdb_functions() WHERE function_name SIMILAR TO '[a-z]\\w+'"
                " AND function_name NOT IN (SELECT keyword_name FROM duckdb_keywords())"
                " ORDER BY k DESC, 1"
            ).fetchall()
        )


def _unquoted(part: str) -> str:
    return part[1:-1].replace('""', '"') if part.startswith('"') else part


def _plain(written: str) -> str:
    return written.replace('"', "").lower()
