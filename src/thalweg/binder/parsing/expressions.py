"""The expressions of DuckDB's tree, as syntax nodes.

DuckDB's parser has already rewritten some forms. Where the form as typed plans better, as a simple
CASE or `= ANY(list)` does, it is recognized here and restored.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from thalweg.algebra.scalars import FALSE, TRUE
from thalweg.algebra.spelling import quote
from thalweg.algebra.windows import BoundKind, Frame
from thalweg.binder.parsing.query_text import QueryText
from thalweg.binder.parsing.serialization import NO_LOCATION, Json
from thalweg.binder.scalars import literals
from thalweg.binder.scalars.templates import escape
from thalweg.binder.syntax import (
    Cast,
    Columns,
    Expression,
    Form,
    Function,
    Lambda,
    Name,
    Named,
    Nested,
    Node,
    Operation,
    Ordering,
    Over,
    Parameter,
    Position,
    Query,
    Star,
    folded,
)
from thalweg.cancellation import checkpoint
from thalweg.errors import QueryError
from thalweg.recursion import recursive

_COMPARISONS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_DISTINCT_FROM": "is distinct from",
    "COMPARE_NOT_DISTINCT_FROM": "is not distinct from",
}
_OPERATIONS = {
    "CONJUNCTION_AND": "and",
    "CONJUNCTION_OR": "or",
    "OPERATOR_NOT": "not",
    "OPERATOR_IS_NULL": "is null",
    "OPERATOR_IS_NOT_NULL": "is not null",
    "STRUCT_EXTRACT": "member",
}
_KEYWORD_FUNCTIONS = {
    "OPERATOR_COALESCE": "coalesce",
    "OPERATOR_TRY": "try",
    "GROUPING_FUNCTION": "grouping",
    "ARRAY_CONSTRUCTOR": "list_value",
}
_BINARY_OPERATIONS = {
    **{symbol: symbol for symbol in ("+", "-", "*", "/", "//", "%", "||")},
    "~~": "like",
    "~~*": "ilike",
}
_BINARY_FUNCTIONS = {"^": "pow", "**": "pow", "^@": "starts_with", "->>": "json_extract_string"}
_INTERVAL_UNITS = {
    f"to_{unit}s": unit for unit in ("year", "month", "week", "day", "hour", "minute")
}
_FRAME_UNITS = ("ROWS", "RANGE", "GROUPS")
_FRAME_BOUNDS = {
    "UNBOUNDED_PRECEDING": BoundKind.UNBOUNDED_PRECEDING,
    "UNBOUNDED_FOLLOWING": BoundKind.UNBOUNDED_FOLLOWING,
    **{f"CURRENT_ROW_{unit}": BoundKind.CURRENT_ROW for unit in _FRAME_UNITS},
    **{f"EXPR_PRECEDING_{unit}": BoundKind.PRECEDING for unit in _FRAME_UNITS},
    **{f"EXPR_FOLLOWING_{unit}": BoundKind.FOLLOWING for unit in _FRAME_UNITS},
}
_EXCLUSIONS = {"NO_OTHER": "", "CURRENT_ROW": "CURRENT ROW", "GROUP": "GROUP", "TIES": "TIES"}


def unsupported(what: str) -> QueryError:
    return QueryError(f"Unsupported syntax: {what.replace('_', ' ')}")


class ExpressionReader:
    """Reads the expressions of one statement, and notes the names that they use."""

    def __init__(self, source: QueryText, read_query: Callable[[Json], Query]) -> None:
        self._source = source
        self._read_query = read_query
        self.names: set[str] = set()  # see `Statement.names`
        self.rowids: set[str] = set()  # the tables whose rowid is named; "" if it stands alone
        self._columns: list[Columns] = []  # each COLUMNS(...) of the current expression
        self._stars: list[Star] = []

    def expression(self, tree: Json, star_is_columns: bool = False) -> Expression:
        """A whole expression of a clause, in which `COLUMNS(...)` may stand."""
        outer, self._columns = self._columns, []
        node = self._repeated_star(tree) if star_is_columns else self.node(tree)
        columns, self._columns = self._columns, outer
        sql, excerpt = self._source.expression_sql, self._source.excerpt
        return Expression(node, columns, partial(sql, tree), partial(excerpt, tree))

    def node(self, tree: Json) -> Node:
        checkpoint()
        if tree["class"] == "COLUMN_REF":
            return self._column(tree)
        if tree["class"] == "CONSTANT":
            return self._constant(tree)
        return self._branch(tree)

    @recursive
    def _branch(self, tree: Json) -> Node:
        read = self._READERS.get(tree["class"])
        if read is None:
            raise unsupported(tree["class"])
        return read(self, tree)

    def nodes(self, trees: Sequence[Json]) -> list[Node]:
        return [self.node(tree) for tree in trees]

    def note_column(self, path: Sequence[str]) -> None:
        self.names.update(path)
        self.names.add(path[-1] + ".")  # it may be a table, read as a whole row
        if "rowid" in path:
            position = path.index("rowid")
            self.rowids.add(path[position - 1] if position else "")

    # Leaves

    def _column(self, tree: Json) -> Node:
        parts = tuple(tree["column_names"])
        self.note_column([folded(part) for part in parts])
        return Name(parts)

    def _constant(self, tree: Json) -> Node:
        kind, text = tree["literal"]["kind"], tree["literal"]["text"]
        if kind == "STRING":
            return literals.string(text)
        if kind in ("INTEGER", "NUMERIC"):
            return literals.number(text.replace("_", "")) or Form(f"({text})")
        if kind == "BOOLEAN":
            return TRUE if text == "true" else FALSE
        if kind == "NULL_LITERAL":
            return literals.BARE_NULL
        return Form(escape(self._source.expression_sql(tree)))

    def _parameter(self, tree: Json) -> Node:
        return Parameter(folded(tree["identifier"]))

    def _position(self, tree: Json) -> Node:
        self.names.add("*")
        return Position(tree["index"])

    # Operators

    def _comparison(self, tree: Json) -> Node:
        return Operation(_COMPARISONS[tree["type"]], self.nodes((tree["left"], tree["right"])))

    def _between(self, tree: Json) -> Node:
        return Operation("between", self.nodes((tree["input"], tree["lower"], tree["upper"])))

    def _operator(self, tree: Json) -> Node:
        kind, children = tree["type"], tree["children"]
        if kind in _OPERATIONS:
            return Operation(_OPERATIONS[kind], self.nodes(children))
        if kind in _KEYWORD_FUNCTIONS:
            return Function(_KEYWORD_FUNCTIONS[kind], self.nodes(children))
        match kind:
            case "COMPARE_IN":
                return self._in(*children)
            case "COMPARE_NOT_IN":
                return Operation("not", (self._in(*children),))
            case "ARRAY_EXTRACT":
                return Form("(({})[{}])", self.nodes(children))
            case "ARRAY_SLICE":
                return self._slice(*self.nodes(children))
            case "OPERATOR_UNPACK":
                return self._unpack(*children)
        raise unsupported(kind)

    def _in(self, operand: Json, first: Json, *others: Json) -> Node:
        run = self._source.run_at(first)
        leading = run.values() if run else [self.node(first)]
        return Operation("in", [self.node(operand), *leading, *self.nodes(others)])

    def _slice(self, items: Node, *bounds: Node) -> Node:
        """A bound that was left out comes as an empty list. Before a step it is written `-`."""
        left_out = Function("list_value", [])
        holes = ["" if bound == left_out else "{}" for bound in bounds]
        if len(bounds) == 3:
            holes[1] = holes[1] or "-"
        given = [bound for bound in bounds if bound != left_out]
        return Form(f"(({{}})[ {' : '.join(holes)} ])", [items, *given])

    def _case(self, tree: Json) -> Node:
        checks = tree["case_checks"]
        operand = _case_operand([check["when_expr"] for check in checks])
        parts = [operand] if operand else []
        for check in checks:
            when = check["when_expr"]
            parts += [when["right"] if operand else when, check["then_expr"]]
        return Operation(
            "simple case" if operand else "case", self.nodes([*parts, tree["else_expr"]])
        )

    def _cast(self, tree: Json) -> Node:
        name = "try_cast" if tree["try_cast"] else "cast"
        return Cast(self.node(tree["child"]), self._type(tree["type_expr"]), name)

    def _type(self, tree: Json) -> str:
        """`INTEGER` and `DECIMAL(5, 2)` are spelled here, which saves a call of DuckDB."""
        name = ".".join(map(quote, tree["qualified_name"]["path"]))
        sizes = [child.get("literal", {}) for child in tree["children"]]
        if any(size.get("kind") != "INTEGER" for size in sizes):
            return self._source.expression_sql(tree)
        return f"{name}({', '.join(size['text'] for size in sizes)})" if sizes else name

    def _collate(self, tree: Json) -> Node:
        return Form(f"({{}} COLLATE {escape(tree['collation'])})", (self.node(tree["child"]),))

    def _lambda(self, tree: Json) -> Node:
        left, body = tree["lhs"], tree["expr"]
        if tree["syntax_type"] == "SINGLE_ARROW":  # only `lambda x: ...` is a lambda
            return Function("json_extract", self.nodes((left, body)))
        is_several = left["class"] == "FUNCTION"
        parameters = [each["expression"] for each in left["arguments"]] if is_several else [left]
        return Lambda([each["column_names"][-1] for each in parameters], self.node(body))

    # Calls

    def _function(self, tree: Json) -> Node:
        name = tree["function_name"]
        if name in _INTERVAL_UNITS and (amount := _interval_amount(tree)):
            return Form(f"(INTERVAL ({{}}) {_INTERVAL_UNITS[name]})", (self.node(amount),))
        call = self._call(tree, tree["order_bys"]["orders"], tree["filter"])
        call.export_state = tree["export_state"]
        if name in _BINARY_OPERATIONS or (tree["is_operator"] and not name.isidentifier()):
            return _symbolic(name, call.args)
        if call.name == "alias" and len(call.args) == 1:
            written = self._source.expression_sql(tree["arguments"][0]["expression"])
            call.args = [*call.args, literals.string(written)]
        return call

    def _call(self, tree: Json, order: Sequence[Json], filter: Json | None) -> Function:
        *qualifier, name = tree["qualified_name"]["path"]
        if qualifier:  # it may be a column, as in `name.upper()`
            self.note_column([folded(part) for part in qualifier])
        args: list[Node] = []
        for argument in tree["arguments"]:
            value = self.node(argument["expression"])
            args.append(Named(argument["name"], value) if argument["name"] else value)
        return Function(
            folded(name),
            args,
            tuple(qualifier),
            tree["distinct"],
            self._order(order) if order else (),
            self.node(filter) if filter else None,
        )

    def _order(self, keys: Sequence[Json]) -> list[Ordering[Node]]:
        return [Ordering(self._repeated_star(key["expression"]), *direction(key)) for key in keys]

    def _window(self, tree: Json) -> Node:
        call = self._call(tree, tree["arg_orders"], tree["filter_expr"])
        start, end = tree["start"], tree["end"]
        # A frame with two unbounded ends names no unit, and means the same in each.
        unit = next((u for u in _FRAME_UNITS if start.endswith(u) or end.endswith(u)), "ROWS")
        exclusion = _EXCLUSIONS[tree["exclude_clause"]]
        call.over = Over(
            self.nodes(tree["partitions"]),
            self._order(tree["orders"]),
            Frame(unit, _FRAME_BOUNDS[start], _FRAME_BOUNDS[end], exclusion),
            self.nodes([offset for offset in (tree["start_expr"], tree["end_expr"]) if offset]),
            tree["ignore_nulls"],
        )
        return call

    def _subquery(self, tree: Json) -> Node:
        kind, query = tree["subquery_type"].lower(), tree["subquery"]["node"]
        if kind not in ("scalar", "exists", "any"):
            raise unsupported(f"{kind} subquery")
        sql = partial(self._source.query_sql, query)
        if kind != "any":
            return Nested(kind, self._read_query(query), sql)
        operand, comparison = self.node(tree["child"]), _COMPARISONS[tree["comparison_type"]]
        if items := _quantified_list(query):
            return Operation(f"{comparison} any", (operand, self.node(items)))
        return Nested(kind, self._read_query(query), sql, operand, comparison)

    # Stars

    def _star(self, tree: Json) -> Node:
        self.names.add("*")
        stars_before = len(self._stars)
        selector = self.node(tree["expr"]) if tree["expr"] else self._plain_star(tree)
        if not tree["columns"]:
            return selector
        self._columns.append(Columns(selector, stars=self._stars[stars_before:]))
        return self._columns[-1]

    def _plain_star(self, tree: Json) -> Star:
        star = Star((tree["relation_name"],) if tree["relation_name"] else ())
        self._stars.append(star)
        star.exclude += [(folded(name),) for name in tree["exclude_list"]]
        star.exclude += map(_column_path, tree["qualified_exclude_list"])
        for entry in tree["replace_list"]:
            star.replace[folded(entry["key"])] = entry["key"], self.node(entry["value"])
        for entry in tree["rename_list"]:
            star.rename[_column_path(entry["key"])] = entry["value"]
        return star

    def _repeated_star(self, tree: Json) -> Node:
        """In ORDER BY, `*` means what `COLUMNS(*)` does."""
        return self.node({**tree, "columns": True} if tree["class"] == "STAR" else tree)

    def _unpack(self, tree: Json) -> Node:
        columns_before = len(self._columns)
        selector = self._repeated_star(tree)
        if isinstance(selector, Columns):
            selector.unpacked = True
            return selector
        unpacked = Columns(selector, unpacked=True, inner=self._columns[columns_before:])
        self._columns[columns_before:] = [unpacked]
        return unpacked

    _READERS: ClassVar[dict[str, Callable[[ExpressionReader, Json], Node]]] = {
        "BETWEEN": _between,
        "CASE": _case,
        "CAST": _cast,
        "COLLATE": _collate,
        "COMPARISON": _comparison,
        "CONJUNCTION": _operator,
        "FUNCTION": _function,
        "LAMBDA": _lambda,
        "OPERATOR": _operator,
        "PARAMETER": _parameter,
        "POSITIONAL_REFERENCE": _position,
        "STAR": _star,
        "SUBQUERY": _subquery,
        "WINDOW": _window,
    }


def direction(key: Json) -> tuple[bool, bool]:
    """Whether a key of ORDER BY descends, and whether its nulls come first."""
    return key["type"] == "DESCENDING", key["null_order"] == "NULLS FIRST"


def _symbolic(symbol: str, args: Sequence[Node]) -> Node:
    if len(args) == 1:
        return Operation("negate", args) if symbol == "-" else Form(f"({symbol} {{}})", args)
    if len(args) != 2:
        return Function(symbol, args)
    if symbol in _BINARY_OPERATIONS:
        return Operation(_BINARY_OPERATIONS[symbol], args)
    if symbol in _BINARY_FUNCTIONS:
        return Function(_BINARY_FUNCTIONS[symbol], args)
    if symbol in ("!~~", "!~~*"):
        return Operation("not", (_symbolic(symbol.removeprefix("!"), args),))
    if symbol == "~~~":
        return Form("({} glob {})", args)
    return Form(f"({{}} {symbol} {{}})", args)


def _is_made_up(tree: Json) -> bool:
    return bool(tree["query_location"] == NO_LOCATION)


def _case_operand(conditions: Sequence[Json]) -> Json | None:
    """`CASE x WHEN 1 ... WHEN 2 ...` comes as `CASE WHEN x = 1 ... WHEN x = 2 ...`."""
    if all(each["type"] == "COMPARE_EQUAL" and _is_made_up(each) for each in conditions):
        operand: Json = conditions[0]["left"]
        return operand
    return None


def _interval_amount(call: Json) -> Json | None:
    """`INTERVAL (n) DAY` comes as `to_days(CAST(trunc(CAST(n AS DOUBLE)) AS INTEGER))`."""
    match call["arguments"]:
        case [{"expression": {"class": "CAST", "child": {"function_name": "trunc"} as truncated}}]:
            if _is_made_up(truncated):
                amount: Json = truncated["arguments"][0]["expression"]["child"]
                return amount
    return None


def _quantified_list(query: Json) -> Json | None:
    """`x = ANY(list)` comes as `x = ANY(SELECT unnest(list))`."""
    match query.get("select_list"):
        case [{"function_name": "unnest", "arguments": [argument]} as call] if _is_made_up(call):
            items: Json = argument["expression"]
            return items
    return None


def _column_path(name: Json) -> tuple[str, ...]:
    parts = (name["catalog"], name["schema"], name["table"], name["column"])
    return tuple(folded(part) for part in parts if part)
