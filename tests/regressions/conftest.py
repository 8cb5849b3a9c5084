"""The same two tables in every home, and a check of a query against DuckDB under several plans."""

from functools import cache

import pytest

from testbed.answers import Answer, check_answer
from testbed.databases import SqliteDatabase
from testbed.fuzzer.kinds import STORAGES, Kind
from testbed.fuzzer.loading import loaded
from testbed.fuzzer.tuning import Tuning
from testbed.fuzzer.worlds import Field, Table, World

HOMES = ("postgres", "mysql", "sqlite", "parquet")
KINDS = {"id": Kind.INTEGER, "a": Kind.INTEGER, "s": Kind.TEXT, "n": Kind.DECIMAL}
KINDS |= {"f": Kind.DOUBLE, "p": Kind.BOOLEAN, "tz": Kind.INSTANT, "u": Kind.UUID}
UUID = "aaaaaaaa-0000-4000-8000-111111111111"
ROWS = {
    "t": (
        ("1", "1", "1", "1.50", "0.5", "true", "2024-01-01 02:30:00", UUID),
        ("2", "1", "a", "-2.25", "2", "false", "2024-03-10 07:00:00", UUID),
        ("3", "0", "A", None, "0", None, "2023-12-31 23:59:59.5", None),
        ("4", None, None, "0.00", None, "true", None, UUID),
        ("5", "2", "2", "1.50", "-1.5", "false", "2024-11-03 05:30:00", None),
        ("6", "7", "é", "99.99", "2", "true", "2024-11-03 06:30:00", UUID),
    ),
    "u": (
        ("1", "1", "1", "1.50", "2", "true", "2024-01-01 02:30:00", UUID),
        ("5", "1", "2", None, "0", "false", None, None),
        ("9", None, "a", "3.00", None, None, "2024-11-03 05:30:00", UUID),
    ),
}
TUNINGS = [Tuning(), Tuning("most"), Tuning("none"), Tuning(costs=1, max_shipped_values=1)]


def table(name, home):
    storages = STORAGES[home]
    fields = tuple(Field(n, kind, storages[kind][0], n != "id") for n, kind in KINDS.items())
    return Table(f"{name}_{home}", home, fields, ("id",), (("a",),), True, ROWS[name])


@pytest.fixture(scope="package")
def world(postgres_server, mysql_server, tmp_path_factory):
    databases = {
        "postgres": postgres_server.create_database(),
        "mysql": mysql_server.create_database(),
        "sqlite": SqliteDatabase(tmp_path_factory.mktemp("regressions") / "source.sqlite"),
    }
    tables = tuple(table(name, home) for name in ROWS for home in HOMES)
    with loaded(World(tables, "America/New_York"), databases) as ready:
        yield ready


@pytest.fixture
def in_every_plan(world):
    """In the query, `{t}` is a table in each database in turn, and `{u}` beside it or in a file."""

    def each(template, check):
        for home in HOMES[:-1]:
            for other in (home, "parquet"):
                sql = template.format(t=f"t_{home}", u=f"u_{other}")
                for tuning in TUNINGS:
                    try:
                        with tuning.applied(world.session):
                            check(sql, world.session)
                    except Exception as error:
                        error.add_note(f"{sql}\n{tuning}")
                        raise

    return each


@pytest.fixture
def agrees(world, in_every_plan):
    expected = cache(lambda sql: Answer.of(world.oracle.sql(sql)))

    def check(template, ordered=False):
        in_every_plan(
            template,
            lambda sql, session: check_answer(session.sql(sql), expected(sql), ordered=ordered),
        )

    return check
