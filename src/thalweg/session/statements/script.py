"""The statements of one call to `sql`. All are checked before the first runs."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Mapping
from time import perf_counter

from thalweg.binder import Parameters, Statement
from thalweg.binder.parsing.tokens import Words, split
from thalweg.cancellation import checkpoint
from thalweg.errors import QueryError
from thalweg.session import statements
from thalweg.session.config.hints import Hints
from thalweg.session.output.result import Result
from thalweg.session.planning.pipeline import Pipeline
from thalweg.session.planning.plan_cache import ParsedQuery
from thalweg.session.running.logs import log
from thalweg.session.sql_text.error_positions import locating_errors
from thalweg.session.sql_text.secret_spans import without_secrets
from thalweg.session.statements.context import Handler, SessionInterface, StatementContext
from thalweg.session.statements.parameters import plain, used


class Script:
    def __init__(
        self,
        session: SessionInterface,
        pipeline: Pipeline,
        sql: str,
        parameters: Parameters,
        hints: Hints,
    ) -> None:
        began = perf_counter()
        self._session = session
        self._pipeline = pipeline
        self._hints = hints
        self._parameters = plain(parameters)
        self._waiting = deque(self._parsed(sql))
        self._has_several = len(self._waiting) > 1
        self._parsing_seconds = perf_counter() - began

    def __bool__(self) -> bool:
        """Whether a statement has yet to run."""
        return bool(self._waiting)

    def run_next(self) -> Result:
        words, action = self._waiting.popleft()
        parameters, hints = self._parameters, self._hints
        if self._waiting:  # a list of parameters, and the optimizer's hints, are for the last
            parameters = parameters if isinstance(parameters, Mapping) else None
            hints = {name: value for name, value in hints.items() if name == "timeout"}
        if self._has_several:
            parameters = used(parameters, str(words))
        if log.isEnabledFor(logging.DEBUG):
            log.debug("Running: %s", without_secrets(str(words)))
        context = StatementContext(self._session, self._pipeline, words, parameters, hints)
        with locating_errors(words, self._session.catalog, parameters):
            result = context.query(action) if isinstance(action, Statement) else action(context)
        result.stats.planning_seconds += self._parsing_seconds
        return result

    def _parsed(self, sql: str) -> list[tuple[Words, Statement | Handler]]:
        """A text that is one query is read only the first time that it comes."""
        cache = self._pipeline.cache
        if cache and isinstance(sql, str) and (known := cache.parsed(sql)):
            return [known]
        parsed = [(words, self._checked(words)) for words in statements_in(sql)]
        words, first = parsed[0]
        if cache and len(parsed) == 1 and isinstance(first, Statement):
            cache.keep_parsed(sql, ParsedQuery(words, first))
        return parsed

    def _checked(self, words: Words) -> Statement | Handler:
        checkpoint()
        with locating_errors(words, self._session.catalog):
            return statements.query_in(words) or statements.handler_for(words)


def statements_in(sql: str) -> list[Words]:
    if found := split(sql):
        return found
    raise QueryError("There is no SQL to run")
