"""A plan as plain data, from which every picture of it is drawn."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from thalweg.algebra.plan import Step, Transfer
from thalweg.algebra.relations import Scan
from thalweg.algebra.scalars import KeyFilter
from thalweg.algebra.tables import LOCAL
from thalweg.engines.interface import Engine, Request
from thalweg.execution import Fragments, Record
from thalweg.execution.records import Movement
from thalweg.explain.labels import label


@dataclass
class Node:
    operator: str
    detail: str
    engine: str
    rows: float
    cost: float  # seconds, inputs included
    inputs: list[Node]
    note: str = ""
    sql: str = ""  # on a fetch: what its source is sent
    records: list[Record] = field(default_factory=list)  # what happened, if the plan was run

    def data(self) -> dict[str, object]:
        shown = {k: v for k, v in vars(self).items() if k not in ("inputs", "records")}
        return shown | {"inputs": [input.data() for input in self.inputs]}

    def walk(self) -> Iterator[Node]:
        yield self
        for input in self.inputs:
            yield from input.walk()


def outline(
    step: Step, fragments: Fragments, engines: Mapping[str, Engine], records: Sequence[Record]
) -> Node:
    inputs = [outline(input, fragments, engines, records) for input in step.inputs]
    node = Node(*label(step.operator), step.engine, step.rows, step.cost, inputs, step.note)
    fragment = fragments.of_step.get(step)
    if fragment is not None and fragment.engine == LOCAL:
        node.records = [r for r in records if r.buffer is fragment.buffer and r.source == LOCAL]
    if isinstance(step.operator, Transfer):
        _describe_transfer(node, step, fragments, engines, records)
    if isinstance(step.operator, Scan):
        buffers = [p.key_set.buffer for p in step.operator.predicates if isinstance(p, KeyFilter)]
        sent = {
            r.buffer: r for r in records if r.movement is Movement.KEYS and r.source == step.engine
        }
        node.records += [sent[buffer] for buffer in buffers if buffer in sent]
    return node


def _describe_transfer(
    node: Node,
    step: Step,
    fragments: Fragments,
    engines: Mapping[str, Engine],
    records: Sequence[Record],
) -> None:
    fragment = next(
        fragments.of_step[below]
        for below in step.walk()
        if below in fragments.of_step and below is not step
    )
    if step.engine == LOCAL:
        node.operator, node.detail, movement = "Fetch", f"from {fragment.engine}", Movement.FETCH
        node.sql = engines[fragment.engine].describe(Request(fragment.relation, fragment.columns))
    else:
        node.operator, node.detail, movement = (
            "Ship",
            f"{fragment.buffer} to {step.engine}",
            Movement.SHIP,
        )
    node.records += [r for r in records if r.buffer is fragment.buffer and r.movement is movement]
