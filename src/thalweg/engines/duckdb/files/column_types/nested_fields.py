"""The plain values inside lists, structs and maps, each treated as a column of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from thalweg.engines.duckdb.quoting import constant, identifier


class NestedField:
    """A column or a part of one, with a name such as `order.lines[].price`."""

    def __init__(
        self, name: str, type: Any, taken: set[str], parent: NestedField | None = None
    ) -> None:
        """`taken` holds the names in use, in lower case. Those of the parts are added."""
        while parent and name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        self.name = name
        self.type = str(type)
        self.parent = parent
        self._kind: str = type.id
        self._parts: dict[str, NestedField] = {}
        if self._kind == "struct":
            self._parts = {
                k: NestedField(f"{name}.{k}", part, taken, self) for k, part in type.children
            }
        elif self._kind in ("list", "map"):  # a map's keys are always text
            self._parts = {"": NestedField(f"{name}[]", type.children[-1][1], taken, self)}

    @property
    def is_item(self) -> bool:
        """Whether it is what a list or a map holds."""
        return self.parent is not None and self.parent._kind != "struct"

    def leaves(self) -> Iterator[NestedField]:
        if not self._parts:
            yield self
        for part in self._parts.values():
            yield from part.leaves()

    def type_with(self, types: Mapping[str, str]) -> str:
        """Its type, with other ones for the fields of these names."""
        if self.name in types or not self._parts:
            return types.get(self.name, self.type)
        inner = {key: part.type_with(types) for key, part in self._parts.items()}
        if self._kind == "struct":
            return f"STRUCT({', '.join(f'{identifier(k)} {type}' for k, type in inner.items())})"
        return f"{inner['']}[]" if self._kind == "list" else f"MAP(VARCHAR, {inner['']})"

    def values(self, keys: str = "") -> str:
        """SQL for a flat list of the values that one row has here, or under these subscripts."""
        if self.parent is None:
            return f"[{identifier(self.name)}{keys}]"
        if not self.is_item:
            key = next(key for key, part in self.parent._parts.items() if part is self)
            return self.parent.values(f"[{constant(key)}]{keys}")
        outer = self.parent.values()
        if self.parent._kind == "map":
            outer = f"list_transform({outer}, lambda m: map_values(m))"
        items = f"flatten({outer})"
        return f"list_transform({items}, lambda s: s{keys})" if keys else items

    def converted(self, value: str, conversions: Mapping[str, str]) -> str:
        """SQL for `value` with its fields converted. Each conversion reads its field by name."""
        own = identifier(self.name)
        if self.name in conversions:
            sql = conversions[self.name]
            return sql if value == own else f"list_transform([{value}], lambda {own}: {sql})[1]"
        if not any(leaf.name in conversions for leaf in self.leaves()):
            return value
        if self._kind == "struct":
            fields = ", ".join(
                f"{constant(key)}: {part.converted(f'{value}[{constant(key)}]', conversions)}"
                for key, part in self._parts.items()
            )
            return f"(CASE WHEN {value} IS NOT NULL THEN {{{fields}}} END)"
        item = identifier(self._parts[""].name)
        each = f"lambda {item}: {self._parts[''].converted(item, conversions)}"
        if self._kind == "list":
            return f"list_transform({value}, {each})"
        return f"map(map_keys({value}), list_transform(map_values({value}), {each}))"


def flattened(source: str, fields: list[NestedField]) -> str:
    """What follows FROM to read each field as a column. Shorter columns end in NULLs."""
    if not any(field.parent for field in fields):
        return source
    columns = ", ".join(f"unnest({field.values()}) AS {identifier(field.name)}" for field in fields)
    return f"(SELECT {columns} FROM {source})"
