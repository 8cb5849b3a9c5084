"""The names of tables, CTEs and table functions, which are noted as they are read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType as T

from thalweg.algebra.scalars import Literal
from thalweg.binder.parsing import dynamic
from thalweg.binder.parsing.operands import OperandParser
from thalweg.binder.syntax import (
    Cte,
    Function,
    Leaf,
    Name,
    Reference,
    folded,
    node_of,
)
from thalweg.errors import QueryError


class TableParser(OperandParser):
    offset: int  # of the statement in the text
    visible: list[Cte]
    tables: dict[int, exp.Table]  # by where they start
    dynamic: dict[tuple[int, int], str]  # what must replace each span

    def as_query(self, sql: str) -> str | None:
        raise NotImplementedError

    def _table_function(self) -> exp.Expr | None:
        if self._next.token_type is not T.L_PAREN:
            return None
        name = folded(self.identifier())
        start = self._curr.start
        return Leaf(node=self.call(name), text=self.text_from(start))

    def _parse_table_parts(self, *_: Any, **__: Any) -> exp.Table:
        start, first = self._curr.start, self._index
        parts: list[str] = []
        while not (function := self._table_function()):
            parts.append(self.identifier())
            if not self.take("."):
                break
        table = exp.Table(this=function or exp.Identifier(this=parts[-1]))
        reference = Reference(tuple(parts), *self._span_from(start))
        if function:
            call = node_of(function)
            assert type(call) is Function
            call.qualifier = tuple(parts)
            self._note_native(table, call, reference)
            self._note_tables(table, call, first)
        elif cte := self._cte(parts):
            cte.readers.add(start)
            table.args["cte"] = cte, len(parts) == 2
        else:
            table.args["reference"] = reference
            self.tables[start] = table
        return table

    def references(self) -> Iterator[Reference]:
        """Those of the whole statement, once it is known whose rowid it may read."""
        for table in self.tables.values():
            if self.rowids and not self.rowids.isdisjoint(("", folded(table.alias or table.name))):
                table.args["reference"] = table.args["reference"]._replace(rowid=True)
            yield table.args["reference"]

    def _cte(self, parts: list[str]) -> Cte | None:
        if len(parts) == 1 or (len(parts) == 2 and folded(parts[0]) == "recurring"):
            for cte in reversed(self.visible):
                if folded(cte.name) == folded(parts[-1]) and cte.since <= self._prev.start:
                    return cte
        return None

    def _note_native(self, table: exp.Table, call: Function, reference: Reference) -> None:
        if call.name != "native":
            return
        texts = [arg.value for arg in call.args if type(arg) is Literal]
        if len(call.args) != 2 or [type(text) for text in texts] != [str, str]:
            raise QueryError("native() takes two string literals: a source's name and a query")
        reference = reference._replace(parts=(texts[0],), native_sql=texts[1])
        table.args["reference"] = reference
        self.tables[reference.start + self.offset] = table

    def _note_tables(self, table: exp.Table, call: Function, first: int) -> None:
        """The tables that a function's arguments may name."""
        tokens = self._tokens[first : self._index]
        rest = next((t.start for t in tokens if t.token_type is T.COMMA), self._prev.start)
        span = self._span_from(tokens[0].start)
        if query := dynamic.written_out(call, self.text_from(rest), self.as_query):
            self.dynamic[span] = f"({query})"
        table.args["ctes"] = ctes = {}
        for arg in call.args:
            name = arg.parts[-1] if type(arg) is Name else type(arg) is Literal and arg.value
            if type(name) is str and (cte := self._cte([name])) and cte.text:
                cte.readers.add(tokens[0].start)
                ctes[cte] = arg

    def _span_from(self, start: int) -> tuple[int, int]:
        return start - self.offset, self._prev.end + 1 - self.offset
