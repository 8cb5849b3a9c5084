"""State machines, declared as tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

Event = str
Action = Callable[[Any, Any], Event]
"""A job's method. It is given the search, and says what happened."""

Table = Mapping[str, tuple[Action, Mapping[Event, str]]]
"""For each state, its action and the state that each event leads to. The first is initial."""


class State:
    __slots__ = ("action", "name", "transitions")
    action: Action

    def __init__(self, name: str) -> None:
        self.name = name
        self.transitions: dict[Event, State] = {}


COMPLETED = State("completed")


class StateMachine:
    """A table, with its states linked to each other so that a step is one look-up."""

    def __init__(self, table: Table) -> None:
        self.table = table
        states = {name: State(name) for name in table} | {COMPLETED.name: COMPLETED}
        for name, (action, transitions) in table.items():
            states[name].action = action
            states[name].transitions = {event: states[to] for event, to in transitions.items()}
        self.initial = states[next(iter(table))]

    def to_mermaid(self) -> str:
        """The state diagram."""
        names = [*self.table, COMPLETED.name]
        node = {name: name.replace(" ", "_") for name in names}
        lines = [f'state "{name}" as {node[name]}' for name in names if node[name] != name]
        lines.append(f"[*] --> {node[self.initial.name]}")
        for name, (_, transitions) in self.table.items():
            lines += [f"{node[name]} --> {node[to]}: {event}" for event, to in transitions.items()]
        lines.append(f"{COMPLETED.name} --> [*]")
        return "\n    ".join(["stateDiagram-v2", "direction LR", *lines])
