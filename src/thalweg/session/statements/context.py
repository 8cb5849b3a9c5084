"""What the handler of a statement is given, and the ways in which it can run SQL and answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import duckdb

from thalweg.algebra.relations import Query
from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import LOCAL
from thalweg.binder import Parameters, Statement, parse
from thalweg.binder.catalog import Resolution
from thalweg.binder.parsing.tokens import Words
from thalweg.cancellation import holding
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.engines.duckdb.quoting import constant
from thalweg.errors import QueryError
from thalweg.execution import Stats
from thalweg.explain import Plan
from thalweg.interrupting import interruptible
from thalweg.session.catalog.session_catalog import SessionCatalog
from thalweg.session.config.hints import Hints
from thalweg.session.output.result import Result
from thalweg.session.planning.pipeline import Pipeline
from thalweg.session.running.logs import log_outcome
from thalweg.session.running.run import Run
from thalweg.session.statements.parameters import used

if TYPE_CHECKING:
    import pyarrow as pa


class SessionInterface(Protocol):
    """What statements ask of their session."""

    catalog: SessionCatalog

    @property
    def sources(self) -> dict[str, str]: ...

    def source_named(self, name: str) -> bool: ...

    def tables(self, source: str | None = None) -> list[str]: ...

    def attach(self, name: str, source: object, **options: Any) -> None: ...

    def detach(self, name: str) -> None: ...

    def set(self, name: str, value: object) -> None: ...

    def explain(
        self, sql: str, parameters: Parameters = None, *, analyze: bool = False, **hints: Any
    ) -> Plan: ...


@dataclass(frozen=True)
class StatementContext:
    session: SessionInterface
    pipeline: Pipeline
    words: Words
    parameters: Parameters
    hints: Hints
    _resolved: list[Resolution] = field(default_factory=list, init=False)
    _parsed: dict[tuple[str, bool], Statement] = field(default_factory=dict, init=False)

    @property
    def local(self) -> LocalSession:
        return self.session.catalog.local_session

    def query(self, query: str | Statement) -> Result:
        statement = self._query(query) if isinstance(query, str) else query
        return Result(partial(self.pipeline.start_query, statement, self.parameters, self.hints))

    def reads_database(self, sql: str, as_typed: bool = False) -> bool:
        """Asking also opens the files that the query names, which DuckDB then can read."""
        return _reads_database(self._resolve(self._query(sql, as_typed)))

    def bound(self, sql: str) -> Query:
        """The algebra of a query, which is not planned."""
        statement = self._query(sql)
        return self.pipeline.bound(statement, used(self.parameters, sql))

    def require_writable(self) -> None:
        if (transaction := self.local.transaction) and transaction.is_read_only:
            raise QueryError("Cannot write in a transaction that began as READ ONLY")

    @contextmanager
    def writing(self, defining: bool = False) -> Iterator[None]:
        """Writes take turns, and what was known of the local tables is forgotten after each."""
        with (
            holding(self.pipeline.writing),
            self.local.engine.definitions.changing() if defining else nullcontext(),
        ):
            try:
                yield
            finally:
                if not self.pipeline.supervisor.closed:
                    self.local.changed()

    def needs_planning(self, sql: str) -> bool:
        """Whether a query would fail, or misread a file, if DuckDB ran it as typed."""
        statement = self._query(sql)
        resolution = self._resolve(statement)
        respelled = resolution.spelled(statement) != statement.text
        return respelled or not self.session.catalog.duckdb_can_run(resolution)

    def execute(self, sql: str) -> Result:
        """Have DuckDB run a statement that reads no database."""
        run = self.pipeline.blank()
        with run.guarded():
            for resolution in self._resolved:
                run.reads(resolution)
            run.transaction.begin()
        return self._run_write(run, sql, self.parameters)

    def execute_over(self, before: str, query: str, after: str) -> Result:
        """Plan a query, and have DuckDB run a statement around its last fragment."""
        run = self.pipeline.start(self._query(query), used(self.parameters, query), self.hints)
        sql = f"{before} SELECT * FROM ({run.sql}) {after}"
        if isinstance(self.parameters, Mapping):
            return self._run_write(run, sql, used(self.parameters, sql))
        return self._run_write(run, sql, run.parameters)

    def answer(self, heading: Mapping[str, str], rows: Iterable[Sequence[object]]) -> Result:
        """A result of known rows, under these names and types."""
        return Result(partial(self._describe, _constant_query(heading, rows)))

    def done(self, count: int | None = None, stats: Stats | None = None) -> Result:
        """What DuckDB answers to a statement that gives no rows of its own."""
        heading = {"Success": "BOOLEAN"} if count is None else {"Count": "BIGINT"}
        rows = [] if count is None else [[count]]
        start = partial(self._describe, _constant_query(heading, rows))
        return Result(
            start, stats or Stats(), has_rows=False, rows_written=count, heading=[*heading.items()]
        )

    def _query(self, sql: str, as_typed: bool = False) -> Statement:
        """A query inside the statement. It is parsed once, however often it is asked about."""
        if (sql, as_typed) not in self._parsed:
            self._parsed[sql, as_typed] = _only_query(sql, as_typed)
        return self._parsed[sql, as_typed]

    def _resolve(self, statement: Statement) -> Resolution:
        catalog = self.session.catalog
        self._resolved.append(self.pipeline.retrying(partial(Resolution, statement, catalog)))
        return self._resolved[-1]

    @property
    def _has_returning(self) -> bool:
        statement = Words(self.words.script, self.words.tokens)
        statement.until("returning")
        return bool(statement)

    def _run_write(self, run: Run, sql: str, parameters: object) -> Result:
        with closing(run), run.guarded():
            if self._has_returning:
                rows = run.call(partial(run.cursor.sql, sql, params=parameters), len(sql))
                heading = list(zip(rows.columns, map(str, rows.types), strict=True))
                table = rows.to_arrow_table()
                run.finish(len(table))
                start = partial(self._returned, heading, table)
                return Result(start, run.stats, rows_written=len(table), heading=heading)
            run.call(partial(run.cursor.execute, sql, parameters), len(sql))
            count = next((row[0] for row in run.cursor.fetchall()), None)
            run.finish(count or 0)
        log_outcome(run.stats, count or 0)
        return self.done(count, run.stats)

    def _describe(self, sql: str) -> Run:
        run = self.pipeline.blank(joins=False)
        run.describe(sql, None)
        return run

    def _returned(self, heading: Sequence[tuple[str, str]], table: pa.Table) -> Run:
        run = self.pipeline.blank(joins=False)
        run.describe_rows(table.rename_columns([f"c{n}" for n in range(len(heading))]), heading)
        return run


Handler = Callable[[StatementContext], Result]


def evaluate(expression: Words, context: StatementContext) -> Any:
    """The value of an option. A bare word stands for itself, and no word for true."""
    if len(expression.tokens) == 1 and (word := expression.tokens[0].name):
        return {"true": True, "false": False}.get(word.lower(), word)
    try:
        with interruptible(context.local.cursor()) as cursor:
            return cursor.execute(f"SELECT {str(expression) or 'true'}").fetchall()[0][0]
    except duckdb.Error:
        raise QueryError("The value of an option must be a constant") from None


def _reads_database(resolution: Resolution) -> bool:
    return any(table.engine != LOCAL for table in resolution.tables)


def _only_query(sql: str, as_typed: bool) -> Statement:
    found = parse(sql, as_typed)
    if len(found) != 1 or found[0].kind != "query":
        raise QueryError("Expected a query")
    return found[0]


def _constant_query(heading: Mapping[str, str], rows: Iterable[Sequence[object]]) -> str:
    spelled = [", ".join("NULL" if v is None else constant(v) for v in row) for row in rows]
    values = "), (".join(spelled) or ", ".join(["NULL"] * len(heading))
    columns = (f"col{n}::{type} AS {quote(name)}" for n, (name, type) in enumerate(heading.items()))
    return f"SELECT {', '.join(columns)} FROM (VALUES ({values})) WHERE {bool(spelled)}"
