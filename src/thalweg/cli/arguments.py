"""The commands and their options. Nothing heavy is imported here, so `--help` answers at once."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError

FORMATS = ("table", "csv", "json", "jsonl")


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="thalweg",
        description="One SQL query, in DuckDB's dialect, across databases and files.",
        epilog="Start with: thalweg demo",
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")

    query = command("query", "run a query and print or save its rows")
    _add_sql(query)
    query.add_argument("--format", choices=FORMATS, default="table")
    _add_session(query)

    explain = command("explain", "show a query's plan")
    _add_sql(explain)
    explain.add_argument("--analyze", action="store_true", help="run it; add actual rows and times")
    _add_session(explain)

    command("demo", "plan and run a query on sample data")
    return root


def _add_sql(command: ArgumentParser) -> None:
    command.add_argument("sql", metavar="SQL")


def _add_session(command: ArgumentParser) -> None:
    command.add_argument(
        "-s", "--source", metavar="NAME=SOURCE", type=_named, action="append", default=[]
    )


def _named(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"[^:/]+", name):
        raise ArgumentTypeError("expected NAME=VALUE")  # the text may hold a password
    return name, value
