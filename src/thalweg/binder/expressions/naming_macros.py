"""Calls of macros that see the names of their arguments, through `struct_pack(x)` or `alias(x)`.

A plan renames its columns, so such a macro gets each as a lambda's parameter of the old name.
A call that cannot stand in a lambda is refused.
"""

from __future__ import annotations

from collections.abc import Sequence

from thalweg.algebra.scalars import Literal, Scalar
from thalweg.algebra.spelling import quote
from thalweg.algebra.types import Family
from thalweg.binder.expressions import names
from thalweg.binder.expressions.windows import BindAll
from thalweg.binder.scalars.functions import FIRST_FIELD, TABLE, Trait
from thalweg.binder.scalars.templates import escape
from thalweg.binder.scope import Block
from thalweg.binder.syntax import Columns, Function, Lambda, Name, Named, Node, Position, folded
from thalweg.errors import QueryError

_NOT_IN_A_LAMBDA = Trait.AGGREGATE | Trait.UNNESTS | Trait.HAS_SUBQUERY
_EXPRESSION = "is passed an expression, or two columns of one name"


def call(node: Function, traits: Trait, block: Block, bind_all: BindAll) -> Scalar:
    if traits & _NOT_IN_A_LAMBDA or node.over:
        raise _refusal(node.name, "has an aggregate, an unnest or a subquery")
    if Trait.IS_ALIAS in traits:
        raise _refusal(node.name, "is nothing but alias(x)")
    written = [arg.value if type(arg) is Named else arg for arg in node.args]
    if any(type(arg) is Lambda or (type(arg) is Columns and arg.unpacked) for arg in written):
        raise _refusal(node.name, "is passed a lambda or *COLUMNS")
    args = bind_all(written, block)
    varying = [arg for arg in args if arg.columns]
    inside: list[str] = []
    parameters: dict[str, tuple[str, str]] = {}
    for whole, value, arg in zip(node.args, written, args, strict=True):
        text = f'"λ"[{varying.index(arg) + 1}]' if arg.columns else "{}"
        name = _name(value, arg, block)
        if name and parameters.setdefault(folded(name), (name, text)) == (name, text):
            text = name
            is_as_written = bool(names.column_names(arg, block)) or arg in block.lambdas.values()
        else:
            is_as_written = _is_plain_literal(value)
        if Trait.SEES_TEXT in traits and not is_as_written:
            raise _refusal(node.name, _EXPRESSION)
        inside.append(f"{escape(quote(whole.name))} := {text}" if type(whole) is Named else text)
    sql = f"{escape(node.quoted(node.name))}({', '.join(inside)})"
    if varying:
        row = f"row({', '.join(['{}'] * len(varying))})"
        for name, source in [*parameters.values(), ('"λ"', row)]:
            sql = f"list_transform([{source}], lambda {name}: {sql})[1]"
    constants = [arg for arg in args if not arg.columns]
    try:
        return block.calls.verbatim(sql, [*varying, *constants], Trait.VOLATILE in traits)
    except QueryError as error:
        if any(name in str(error) for name in ("λ", *FIRST_FIELD)):  # a field has no name
            raise _refusal(node.name, _EXPRESSION) from error
        raise


def check_table_call(node: Function, block: Block) -> None:
    """A table macro can stand in no lambda, so one that sees names is passed only constants."""
    written = [arg.value if type(arg) is Named else arg for arg in node.args]
    if all(map(_is_plain_literal, written)):
        return
    traits = block.calls.traits(TABLE + node.name)
    if Trait.SEES_TEXT in traits or (Trait.SEES_NAMES in traits and _has_column(written, block)):
        raise _refusal(node.name, "gives a table")


def _has_column(written: Sequence[Node], block: Block) -> bool:
    return any(type(arg) is Name and names.find(arg.parts, block) for arg in written)


def _refusal(macro: str, cause: str) -> QueryError:
    return QueryError(
        f"The macro {macro} takes a name from its argument, which is not supported where it"
        f" {cause}. In its body, write struct_pack(name := x) for struct_pack(x), and pass a"
        " string in place of alias(x)"
    )


def _name(written: Node, value: Scalar, block: Block) -> str | None:
    """As it stands in a template."""
    is_name = type(written) in (Name, Position, Columns) and value.columns
    return escape(quote(names.own_name(written, value, block))) if is_name else None


def _is_plain_literal(written: Node) -> bool:
    """Whether a plan spells it as the query does."""
    return type(written) is Literal and written.type.family in (Family.TEXT, Family.INTEGER)
