"""The fragments as boxes, and what flows between them as lines, in SVG."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape
from math import sqrt

from thalweg.execution.records import Movement
from thalweg.explain.labels import counted, duration
from thalweg.explain.outline import Flow, FragmentOutline, Node, Outline
from thalweg.explain.page.layout import BOX_HEIGHT, BOX_WIDTH, ROW_GAP, Layout, Slot
from thalweg.explain.text import described
from thalweg.recursion import recursive

_THINNEST, _THICKEST = 1.5, 26
_FEW_ROWS = 1_000  # never drawn as the thickest
_CHARACTERS = 32  # that fit across a box


def diagram(outline: Outline, colours: Mapping[str, str], anchors: Mapping[str, str]) -> str:
    fragments, flows = {fragment.name: fragment for fragment in outline.fragments}, outline.flows
    layout = Layout(list(fragments), [(flow.origin, flow.target) for flow in flows])
    most = max([_FEW_ROWS, *map(_carried, flows)])
    lines: list[str] = []
    labels: list[str] = []
    for flow, route in zip(flows, layout.routes, strict=True):
        start, end = _port(layout, route, 0), _port(layout, route, -1)
        width = _THINNEST + (_THICKEST - _THINNEST) * sqrt(_carried(flow) / most)
        lines.append(
            f'<path class="{flow.movement} {colours[fragments[flow.origin].engine]}"'
            f' stroke-width="{width:.1f}" d="{_curve(route, start, end)}">'
            f"<title>{escape(described(flow))}</title></path>"
        )
        if flow.movement is Movement.KEYS or flow.note:  # other flows carry all of a box's rows
            text = "not sent" if flow.note else counted(_carried(flow), "key")
            labels.append(_label(route, end, text, len(labels)))
    boxes = [_box(p, layout.boxes[n], colours[p.engine], anchors[n]) for n, p in fragments.items()]
    return (
        f'<svg viewBox="0 0 {layout.width:.0f} {layout.height}" width="{layout.width:.0f}"'
        f' style="min-width:{0.7 * layout.width:.0f}px" aria-label="Fragments and transfers">'
        f"{''.join([*lines, *boxes, *labels])}</svg>"
    )


def _carried(flow: Flow) -> float:
    return flow.rows if flow.actual_rows is None else flow.actual_rows


def _port(layout: Layout, route: list[Slot], end: int) -> float:
    """Lines share out a box's edge, in the order of where they go."""
    box = route[end]
    onward = 1 if end == 0 else -2  # the place in a route of the slot next to this end
    sharing = sorted((r for r in layout.routes if r[end] is box), key=lambda r: r[onward].x)
    position = next(i for i, other in enumerate(sharing) if other is route)
    return box.x + BOX_WIDTH * ((position + 0.5) / len(sharing) - 0.5)


def _curve(route: list[Slot], start: float, end: float) -> str:
    x, path = start, [f"M{start:.0f} {route[0].y + BOX_HEIGHT:.0f}"]
    for slot in route[1:]:
        last = slot is route[-1]
        to, middle = end if last else slot.x, slot.y - ROW_GAP / 2
        path.append(f"C{x:.0f} {middle:.0f} {to:.0f} {middle:.0f} {to:.0f} {slot.y:.0f}")
        path.append("" if last else f"v{BOX_HEIGHT}")
        x = to
    return "".join(path)


def _label(route: list[Slot], x: float, text: str, serial: int) -> str:
    """Where more than two lines arrive together, their labels are staggered."""
    is_raised = len(route[-1].above) > 2 and serial % 2 == 1
    lift = 19 if is_raised else 6
    return f'<text class="label" x="{x:.0f}" y="{route[-1].y - lift:.0f}">{text}</text>'


def _box(fragment: FragmentOutline, slot: Slot, colour: str, anchor: str) -> str:
    root = fragment.root
    rows = counted(root.rows, "row")
    if root.actual_rows is not None:
        rows = f"{counted(root.actual_rows, 'row')} (est. {root.rows:,.0f})"
    time = "" if root.actual_seconds is None else duration(root.actual_seconds)
    heading = _cut(f"{fragment.name} · {fragment.engine}", _CHARACTERS - 2 - len(time))
    title = f"{fragment.name} in {fragment.engine}: {subject(fragment, 400)}"
    return (
        f'<a href="#{anchor}" class="box {colour}">'
        f'<g transform="translate({slot.x - BOX_WIDTH / 2:.0f} {slot.y:.0f})">'
        f"<title>{escape(title)}</title>"
        f'<rect width="{BOX_WIDTH}" height="{BOX_HEIGHT}" rx="6"/>'
        f'<text class="name" x="9" y="18">{escape(heading)}</text>'
        f'<text class="time" x="{BOX_WIDTH - 9}" y="18">{time}</text>'
        f'<text x="9" y="34">{escape(subject(fragment, _CHARACTERS))}</text>'
        f'<text class="count" x="9" y="50">{rows}</text></g></a>'
    )


def subject(fragment: FragmentOutline, most: int) -> str:
    """As many of its tables as fit, or else its operators."""
    names = fragment.tables or list(dict.fromkeys(_operators(fragment.root)))
    for shown in range(len(names), 1, -1):
        text = ", ".join(names[:shown]) + _and_more(len(names) - shown)
        if len(text) <= most:
            return text
    more = _and_more(len(names) - 1)
    return _cut("".join(names[:1]), most - len(more)) + more


def _and_more(count: int) -> str:
    return f" +{count}" if count > 0 else ""


@recursive
def _operators(node: Node) -> list[str]:
    names = [name for input in node.own_inputs for name in _operators(input)]
    if node.fragment is None and node.operator != "With":
        names.append(node.operator.lower())
    return names


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
