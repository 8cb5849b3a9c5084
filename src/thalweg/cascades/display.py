"""The memo as text and as Graphviz, and the jobs as state diagrams."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from thalweg.cascades import jobs
from thalweg.cascades.groups import Group, Subset
from thalweg.cascades.memo import Memo

Label = Callable[[Any], str]
"""Describes an expression, logical or physical, in one line."""


def memo_to_text(memo: Memo[Any], label: Label = str) -> str:
    """Each group with its logical expressions, and each subset with its marks and members."""
    lines = []
    for group in memo.groups:
        lines.append(f"{group} {group.state.value}")
        lines += [f"  {label(expression)}" for expression in group.logical]
        for subset in group.subsets.values():
            lines.append(f"  {_heading(subset)}")
            lines += [f"    {line}" for line in _members(subset, label)]
    return "\n".join(lines)


def _heading(subset: Subset[Any]) -> str:
    marks = [mark for mark in ("required", "delivered") if getattr(subset, mark)]
    cost = [] if subset.choice is None else [f"cost={subset.cost:g}"]
    return " ".join([str(subset.traits), *marks, *cost])


def _members(subset: Subset[Any], label: Label) -> Iterator[str]:
    for choice in subset.choices():
        member, chain, _ = choice
        steps = " <- ".join(label(step.expression) for step in (*reversed(chain), member))
        yield f"{'winner' if choice == subset.choice else 'member'} {steps}"
    for converter in subset.converters:
        if not converter.chain:
            outcome = "no route" if converter.expanded else "not expanded"
            yield f"abstract converter from {converter.input.traits}: {outcome}"


def memo_to_graphviz(memo: Memo[Any], label: Label = str) -> str:
    """A cluster per group and a node per subset. Winners have solid edges to their inputs."""
    lines = ["node [shape=box, fontname=monospace]"]
    for group in memo.groups:
        lines.append(f"subgraph cluster_{group} {{")
        lines.append(f"  label={_quoted(f'{group} {group.state.value}')}")
        lines.append(f"  {group} [style=dashed, label={_quoted(*map(label, group.logical))}]")
        for subset in group.subsets.values():
            text = _quoted(_heading(subset), *_members(subset, label))
            lines.append(f"  {_node(subset)} [label={text}]")
        lines.append("}")
    for group in memo.groups:
        lines += dict.fromkeys(_edges(group))
    return "\n  ".join(["digraph memo {", *lines]) + "\n}"


def _edges(group: Group[Any]) -> Iterator[str]:
    for logical in group.members:
        yield from (f"{group} -> {input} [style=dashed]" for input in logical.inputs)
    for subset in group.subsets.values():
        for converter in subset.converters:
            yield f"{_node(subset)} -> {_node(converter.input)} [style=dotted]"
        if subset.choice is not None:
            yield from (f"{_node(subset)} -> {_node(input)}" for input in subset.choice[0].inputs)


def _node(subset: Subset[Any]) -> str:
    return f"{subset.group}_{list(subset.group.subsets).index(subset.traits)}"


def _quoted(*lines: str) -> str:
    """Left-aligned lines, in which nothing is markup."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\l", "&": "&amp;"})
    return '"' + "".join(f"{line}\n" for line in lines).translate(escapes) + '"'


def state_diagrams() -> dict[str, str]:
    """A Mermaid diagram for each job, drawn from the table that runs it."""
    return {name: getattr(jobs, name).machine.to_mermaid() for name in jobs.__all__}
