"""Syntax to scalars."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from thalweg.algebra.equality import element_type, interchangeable, unify_safely
from thalweg.algebra.scalars import (
    FALSE,
    Call,
    Column,
    Literal,
    Scalar,
    Verbatim,
    conjuncts,
    is_call,
)
from thalweg.algebra.spelling import LIST_TESTS, quote
from thalweg.algebra.types import VARCHAR, Family
from thalweg.binder import syntax
from thalweg.binder.expressions import names, naming_macros
from thalweg.binder.expressions.aggregates import Arguments, aggregate, counted
from thalweg.binder.expressions.windows import window
from thalweg.binder.operators import subqueries
from thalweg.binder.operators.opaque import unnested, unnesting_list
from thalweg.binder.scalars import functions, parameters
from thalweg.binder.scalars.calls import UNKNOWN
from thalweg.binder.scalars.functions import Trait
from thalweg.binder.scalars.templates import Holes, escape, spell
from thalweg.binder.scope import Block
from thalweg.binder.syntax import Function, Lambda, Named, Nested, Node, Operation, folded
from thalweg.errors import QueryError
from thalweg.recursion import recursive


def bind(node: Node, block: Block) -> Scalar:
    for key, column in block.constant_keys:
        if node == key:
            return column
    return _BINDERS[type(node)](node, block)


def bind_all(nodes: Sequence[Node], block: Block) -> list[Scalar]:
    if block.expansion or block.constant_keys:
        return [scalar for node in nodes for scalar in _unpacked(node, block)]
    return [_BINDERS[type(node)](node, block) for node in nodes]


def _unpacked(node: Node, block: Block) -> Sequence[Scalar]:
    if type(node) is syntax.Columns and node.unpacked:
        return block.expansion[id(node)]
    return [bind(node, block)]


def predicates(node: Node, block: Block) -> list[Scalar]:
    """The conjuncts of a condition, in which null means false."""
    if block.keys:  # a conjunction may itself be a key
        return [block.calls.condition(bind(node, block))]
    if type(node) is Operation and node.name == "and":
        return [term for arg in node.args for term in predicates(arg, block)]
    if type(node) is Operation and node.name == "= any":
        return [_has_element(bind_all(node.args, block), block)]
    clause = block.clause
    if type(node) is Nested and clause == "where":
        block.clause = "conjunct"
    scalar = block.calls.condition(bind(node, block))
    block.clause = clause
    return list(conjuncts(scalar))


@recursive
def _operation(node: Operation, block: Block) -> Scalar:
    name, calls = node.name, block.calls
    args = bind_all(node.args, block)
    if name in _REWRITES:
        return _REWRITES[name](args, block)
    if name in ("and", "or", "not"):
        args = [calls.condition(arg) for arg in args]
    elif name.endswith(" any"):
        return _any_item(name.removesuffix(" any"), args, block)
    return calls.call(name, args)


def _between(args: Sequence[Scalar], block: Block) -> Scalar:
    operand, low, high = block.calls.aligned(args)
    families = {arg.type.family for arg in (operand, low, high)}
    # All three are read in one type, which two separate comparisons might not choose.
    is_widest = operand.type.family in (Family.TIMESTAMPTZ, Family.DOUBLE)
    is_mixed = len(families) > 2 and not (is_widest and unify_safely(arg.type for arg in args))
    if operand.volatile or is_mixed or families == {Family.FLOAT, Family.DOUBLE}:
        return block.calls.verbatim("({} BETWEEN {} AND {})", args)
    call = block.calls.call
    return call("and", (call(">=", (operand, low)), call("<=", (operand, high))))


def _case(args: Sequence[Scalar], block: Block) -> Scalar:
    arms = list(args)
    arms[:-1:2] = map(block.calls.condition, arms[:-1:2])
    return block.calls.call("case", arms)


def _simple_case(args: Sequence[Scalar], block: Block) -> Scalar:
    operand, *arms = args
    if operand.volatile:
        whens = " ".join("WHEN {} THEN {}" for _ in arms[:-1:2])
        return block.calls.verbatim(f"(CASE {{}} {whens} ELSE {{}} END)", args)
    arms[:-1:2] = [block.calls.call("=", (operand, value)) for value in arms[:-1:2]]
    return block.calls.call("case", arms)


def _listed(items: Scalar) -> bool:
    """Whether it is a list written out, whose items keep their values in a common type."""
    return (
        is_call(items, "list_value")
        and all(type(item) is Literal and not item.is_null for item in items.args)
        and len({item.type.family for item in items.args}) == 1
    )


def _contains(items: Scalar, operand: Scalar, block: Block) -> Scalar:
    """`x IN [1, 2]` is `contains([1, 2], x)`, which sources can run as `x IN (1, 2)`."""
    if _listed(items) and items.args[0].type.family is operand.type.family:
        return block.calls.call("in", (operand, *items.args))
    return block.calls.call("contains", (items, operand))


def _any_item(comparison: str, args: Sequence[Scalar], block: Block) -> Scalar:
    operand, items = args[0], block.calls.written_out(args[1])
    if is_call(items, "list_value") and not items.args and not operand.volatile:
        return FALSE
    if comparison == "=" and _listed(items):
        return block.calls.call("in", (operand, *items.args))
    return subqueries.any_subquery(operand, comparison, unnesting_list(items, block), block)


def _has_element(args: Sequence[Scalar], block: Block) -> Scalar:
    """`x = ANY (list)` where null means false. It then needs no subquery."""
    operand, items = args[0], block.calls.written_out(args[1])
    kind = element_type(items.type)
    is_alike = kind and (kind.family is Family.NULL or interchangeable(kind, operand.type))
    if is_alike and not _listed(items):
        return block.calls.call("contains", (items, operand))
    return _any_item("=", (operand, items), block)


def _member(args: Sequence[Scalar], block: Block) -> Scalar:
    value, name = args
    assert type(name) is Literal
    return names.member(value, name.value, block)


_REWRITES = {
    "member": _member,
    "between": _between,
    "case": _case,
    "simple case": _simple_case,
}


def _nested(node: Nested, block: Block) -> Scalar:
    """A subquery that is a grouping key is known again by its text:

    SELECT (SELECT name FROM u WHERE u.id = t.id), count(*) FROM t GROUP BY (SELECT name FROM ...)
    """
    if block.clause != "group" and not block.key_subqueries:
        return _subquery(node, block)
    pieces = node.sql().split("'")
    pieces[::2] = map(folded, pieces[::2])  # outside strings, case does not matter
    key = repr((node.kind, node.comparison, node.operand, pieces))
    if block.clause in ("select", "having") and key in block.key_subqueries:
        return block.key_subqueries[key]
    scalar = _subquery(node, block)
    if block.clause == "group":
        return block.key_subqueries.setdefault(key, scalar)
    return scalar


@recursive
def _subquery(node: Nested, block: Block) -> Scalar:
    clause = block.clause
    block.clause = "where" if clause == "conjunct" else clause
    operand = None if node.operand is None else bind(node.operand, block)
    bound = block.context.bind_query(node.query, block)
    block.clause = clause
    if operand is None:
        if node.kind == "exists":
            return subqueries.exists(bound.relation, block)
        return subqueries.scalar_subquery(bound, block)
    if len(bound.columns) == 1:
        return subqueries.any_subquery(operand, node.comparison, bound, block)
    if not is_call(operand, "row"):
        return subqueries.any_struct(operand, node.comparison, bound, block)
    return subqueries.any_row(operand.args, node.comparison, bound, node.query, block)


@recursive
def _function(node: Function, block: Block) -> Scalar:
    if node.qualifier:
        node = _unqualified(node, block)
    name, calls = functions.ALIASES.get(node.name, node.name), block.calls
    traits = calls.traits(name)
    if name == "count" and node.args and type(star := node.args[0]) is syntax.Star:
        node = replace(node, args=counted(star, block))
    if Trait.SEES_NAMES in traits and name != "alias":
        return naming_macros.call(node, traits, block, bind_all)
    if node.over:
        return window(name, node, block, bind_all)
    if Trait.AGGREGATE in traits:
        return aggregate(name, node, block, bind, _arguments)
    if not node.args and (instant := names.read_clock(name, block)):
        return instant
    if Trait.UNNESTS in traits:
        return bind_unnest(node, block)[0]
    if node.order or node.export_state or node.distinct or node.filter:
        raise QueryError(f"{name} is not an aggregate")
    if name in functions.FIRST_FIELD:
        return _struct(name, node.args, block)
    args, template, volatile = _arguments(node.args, block)
    if template is not None or node.qualifier:
        sql = f"{escape(node.quoted(name))}({template or ', '.join(['{}'] * len(args))})"
        return calls.verbatim(sql, args, volatile or Trait.VOLATILE in traits)
    if name == "alias":
        return Literal(names.described(node.args, args, block), VARCHAR)
    if name == "current_query":
        return Literal(block.context.text, VARCHAR)
    if name in LIST_TESTS and len(args) == 2:
        args = [calls.written_out(args[0]), args[1]]
    if name == "contains" and len(args) == 2:
        return _contains(args[0], args[1], block)
    if name == "if":
        return _case(args, block)
    if name == "date_part" and type(args[0]) is Literal and isinstance(args[0].value, str):
        part = functions.DATE_PARTS.get(args[0].value.lower())
        return calls.call(part, args[1:]) if part else calls.call(name, args)
    return calls.call(name, args)


def _struct(name: str, nodes: Sequence[Node], block: Block) -> Scalar:
    """`struct_pack(a)` is written `struct_pack(a := ...)`, since a plan renames its columns."""
    first = functions.FIRST_FIELD[name]
    args, inside = bind_all(nodes[:first], block), ["{}"] * first
    for node in nodes[first:]:
        written = node.value if type(node) is Named else node
        for value in bind_all([written], block):
            field = node.name if type(node) is Named else names.own_name(node, value, block)
            args.append(names.under(field, written, value))
            inside.append(f"{escape(quote(field))} := {{}}")
    return block.calls.verbatim(f"{name}({', '.join(inside)})", args)


def bind_unnest(node: Function, block: Block) -> Sequence[Column]:
    args, template, _ = _arguments(node.args, block)
    inside = ", ".join(["{}"] * len(args)) if template is None else template
    call = Verbatim(f"{escape(node.quoted(node.name))}({inside})", args, UNKNOWN)
    if number := block.occurrence(call, node):
        call = Verbatim(f"/* {number} */ {call.name}", args, UNKNOWN)
    return unnested(call, block)


def _unqualified(node: Function, block: Block) -> Function:
    """`a.f(b)` is `f(a, b)`, unless `a` is a schema."""
    if names.find(node.qualifier, block) or names.read_clock(folded(node.qualifier[0]), block):
        return replace(node, qualifier=(), args=[syntax.Name(node.qualifier), *node.args])
    implied = {folded(part) for part in node.qualifier} <= {"main", "system", "pg_catalog"}
    return replace(node, qualifier=()) if implied else node


def _arguments(nodes: Sequence[Node], block: Block) -> Arguments:
    if not any(type(node) is Named or type(node) is Lambda for node in nodes):
        return Arguments(bind_all(nodes, block))
    holes = Holes()
    sql = ", ".join(_argument(node, holes, block) for node in nodes)
    return Arguments(holes.args, holes.template(sql), holes.volatile)


def _argument(node: Node, holes: Holes, block: Block) -> str:
    if type(node) is Named:
        return f"{quote(node.name)} := {holes.hole(bind(node.value, block))}"
    if type(node) is Lambda:
        return _lambda(node, holes, block)
    return ", ".join(map(holes.hole, bind_all([node], block)))


def _lambda(node: Lambda, holes: Holes, block: Block) -> str:
    """The parts of the body that read no parameter are holes, so that columns stay visible.

    In `lambda x: x + price * 2`, the template is `lambda x: (x + {})` and its arg is `price * 2`.
    """
    outer = block.lambdas
    own = {folded(name): Column(f"λ{folded(name)}", UNKNOWN) for name in node.parameters}
    block.lambdas = {**outer, **own}
    body = bind(node.body, block)
    block.lambdas = outer

    def leaf(part: Scalar) -> str | None:
        if part.columns.isdisjoint(own.values()):
            return holes.hole(part)
        return quote(part.name) if type(part) is Column else None

    holes.volatile |= body.volatile
    return f"lambda {', '.join(quote(c.name) for c in own.values())}: {spell(body, leaf)}"


@recursive
def _cast(node: syntax.Cast, block: Block) -> Scalar:
    target = block.calls.oracle.type_named(node.type)
    operand = bind(node.operand, block)
    if block.several_sets and operand.type is target and operand.columns:
        # It changes no value, but as a key it is null in other sets than its operand is.
        return Call(node.name, (operand,), target)
    return block.calls.cast(operand, target, node.name)


@recursive
def _form(node: syntax.Form, block: Block) -> Scalar:
    return block.calls.verbatim(node.template, bind_all(node.args, block))


def _parameter(node: syntax.Parameter, block: Block) -> Scalar:
    if node.key not in block.context.parameters:
        raise QueryError(f"No value was given for the parameter ${node.key}")
    return parameters.parameter(node.key, block.context.parameters[node.key], block.calls)


def _columns(node: Node, block: Block) -> Scalar:
    return block.expansion[id(node)][0] if id(node) in block.expansion else _misplaced(node, block)


def _misplaced(node: Node, block: Block) -> Scalar:
    raise QueryError(f"A {type(node).__name__.lower()} expression is not supported here")


_BINDERS: dict[type, Callable[[Any, Block], Scalar]] = {
    Literal: lambda node, _: node,
    syntax.Name: lambda node, block: names.resolve(node.parts, block),
    syntax.Position: lambda node, block: names.at_position(node, block).value,
    syntax.Form: _form,
    syntax.Parameter: _parameter,
    syntax.Cast: _cast,
    syntax.Columns: _columns,
    syntax.Star: _columns,
    Operation: _operation,
    Function: _function,
    Nested: _nested,
    **dict.fromkeys((Lambda, Named), _misplaced),
}
