"""The docs list exactly what each engine is sent. `--rewrite` updates them."""

from collections import defaultdict
from importlib.metadata import entry_points
from itertools import chain

from testbed import REPOSITORY
from thalweg.algebra.types import Family
from thalweg.engines.mysql.dialect.dialect import MariaDbDialect
from thalweg.engines.postgres.dialect.dialect import PostgresDialect
from thalweg.engines.spark.dialect.dialect import SparkDialect
from thalweg.engines.sqlite.dialect.dialect import SqliteDialect

PAGE = REPOSITORY / "docs" / "semantics.md"
MARK = "<!-- The rest is generated: pytest tests/promise/test_documented.py --rewrite -->\n"
DIALECTS = {
    "PostgreSQL": PostgresDialect("UTC"),
    "MySQL and MariaDB": MariaDbDialect(),
    "SQLite": SqliteDialect(),
    "Spark": SparkDialect,
}


def kinds(families):
    if len(families) == len(Family):
        return "any"
    named = families - {Family.NULL} or families
    return " / ".join(family.name.lower() for family in Family if family in named)


def signature(entry):
    arguments = [*map(kinds, entry.arguments)]
    if len(arguments) == 2 and arguments[0] == arguments[1]:
        arguments = [f"two of {arguments[0]}"]
    text = ", ".join(arguments + ["..."] * bool(entry.repeats)) or "none"
    return f"{text} → {kinds(entry.result)}" if entry.name.endswith("cast") else text


def table(*rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def operators():
    def listed(members):
        return ", ".join(sorted(member.name.lower().replace("_", " ") for member in members))

    return table(
        ("Engine", "Joins", "Set operations", "Sorts by", "Takes rows of"),
        *(
            (
                name,
                listed(d.join_kinds),
                listed(d.set_kinds),
                *map(kinds, (d.sortable, d.shippable)),
            )
            for name, d in DIALECTS.items()
        ),
    )


def functions(allow_list):
    """Functions that take the same arguments, on the same condition, share a row."""
    signatures, names = defaultdict(dict), defaultdict(list)
    for entry in allow_list:
        assert entry.note or not entry.when, f"{entry.name} has a condition, but no note"
        signatures[entry.name, entry.note][signature(entry)] = None
    for (name, note), accepted in signatures.items():
        names["<br>".join(accepted), note].append(f"`{name}`")
    rows = ((" ".join(alike), *shared) for shared, alike in names.items())
    return table(("Function", "Arguments", "Condition"), *rows)


def test_the_tables_are_current(rewrite):
    sections = ((f"### {name}", functions(d.allow_list)) for name, d in DIALECTS.items())
    generated = "\n" + "\n\n".join([operators(), *chain(*sections)]) + "\n"
    written, found = PAGE.read_text(encoding="utf-8").split(MARK)
    if rewrite:
        PAGE.write_text(written + MARK + generated, encoding="utf-8")
    else:
        assert found == generated, "an allow-list has changed: run this test with --rewrite"


def test_every_engine_is_listed():
    built_in = {p.module for p in entry_points(group="thalweg.engines") if p.dist.name == "thalweg"}
    assert built_in == {d.__module__.removesuffix(".dialect.dialect") for d in DIALECTS.values()}
