"""The commands and their options. Nothing heavy is imported here, so `--help` answers at once."""

from __future__ import annotations

import re
import sys
from argparse import Action, ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from thalweg.secrecy import HIDDEN, hiding
from thalweg.terminal import printable

FORMATS = ("table", "csv", "json", "jsonl")
TERMINAL_ROWS = 40

_OPTION = re.compile(r"^(?:--[\w-]+(?==|$)|-\w)")  # without a value that is joined to it


def parser() -> ArgumentParser:
    root = _DiscreetParser(
        prog="thalweg",
        description="One SQL query, in DuckDB's dialect, across databases and files.",
        epilog="Start with `thalweg demo`. `thalweg COMMAND --help` lists a command's options.",
    )
    root.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        usage = "%(prog)s" if name == "demo" else "%(prog)s [-s NAME=SOURCE]... [OPTIONS] [SQL]"
        sentence = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=sentence, usage=usage)

    query = command("query", "run SQL, and print or save its rows")
    _add_sql(query)
    _add_output(query)
    query.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="write the rows to a .parquet, .csv, .tsv, .json, .jsonl or .xlsx file",
    )
    query.add_argument("--stats", action="store_true", help="report time and rows moved on stderr")
    _add_session(query)

    explain = command("explain", "show a query's plan")
    _add_sql(explain)
    _add_views(explain)
    _add_session(explain)

    shell = command("shell", "type statements at a prompt")
    shell.add_argument("sql", metavar="SQL", nargs="?", help="statements to run first")
    _add_output(shell)
    _add_session(shell)

    command("demo", "plan and run a query on sample data")
    return root


class _DiscreetParser(ArgumentParser):
    """argparse quotes the arguments that it refuses, and one may hold a password."""

    def parse_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        given, unknown = self.parse_known_args(args, namespace)
        if unknown:
            names = (found[0] if (found := _OPTION.match(word)) else HIDDEN for word in unknown)
            self.error(
                f"unrecognized arguments: {' '.join(names)}. The SQL is one argument, in quotes,"
                " and a source is given as -s NAME=SOURCE"
            )
        return given

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        self._arguments = list(sys.argv[1:] if args is None else args)
        return super().parse_known_args(self._arguments, namespace)

    def error(self, message: str) -> NoReturn:
        values = [_OPTION.sub("", word).removeprefix("=") for word in self._arguments]
        super().error(printable(hiding(message, [*self._arguments, *values])))


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"thalweg {version('thalweg')}")
        parser.exit()


def _add_sql(command: ArgumentParser) -> None:
    place = command.add_mutually_exclusive_group()
    place.add_argument("sql", metavar="SQL", nargs="?", help="read from standard input if absent")
    place.add_argument("-f", "--file", metavar="FILE", help="read the SQL from a file")
    _add_pairs(command.add_argument, "-p", "--param", "NAME=VALUE", "the value of $NAME, as text")


def _add_output(command: ArgumentParser) -> None:
    command.add_argument("--format", choices=FORMATS, help="table by default")
    command.add_argument(
        "--max-rows",
        metavar="N",
        type=count,
        help=f"rows that a table shows, or 0 for all: {TERMINAL_ROWS} on a terminal, otherwise all",
    )


def _add_views(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--analyze", action="store_true", help="run the query, and add actual rows and times")
    add("--dump", metavar="FILE", help="save what is needed to plan it again with no database")
    add("--no-values", action="store_true", help="keep the data's and the query's values out of it")
    add("--replay", metavar="FILE", help="plan the query of a dump, in place of SQL")
    add("-o", "--output", metavar="FILE", help="write to a file")
    add = command.add_argument_group("views").add_mutually_exclusive_group().add_argument
    for view, summary in {
        "html": "a picture of the plan, as one self-contained page",
        "json": "the plan as JSON",
        "why": "why each operator that DuckDB runs was not sent to its source",
        "memo": "the search's groups, subsets and winners",
        "graphviz": "the memo as a Graphviz graph",
        "trace": "the search's jobs and rule firings, with totals by rule",
    }.items():
        add(f"--{view}", dest="view", action="store_const", const=view, help=summary)
    add("--alternatives", metavar="N", type=count, help="the N cheapest different plans")


def _add_session(command: ArgumentParser) -> None:
    add = command.add_argument_group("session").add_argument
    _add_pairs(add, "-s", "--source", "NAME=SOURCE", "a database's URL, a file or a glob")
    add("--config", metavar="FILE", help="by default the nearest thalweg.toml, here or above")
    add("--no-config", action="store_true", help="read no thalweg.toml")
    add("--database", metavar="FILE", help="a .duckdb file that keeps local tables")
    add("--time-zone", metavar="ZONE", help="by default the machine's")
    add("--timeout", metavar="SECONDS", type=float, help="for each statement")
    add("--memory-limit", metavar="SIZE", help="such as 2GB")
    add("--threads", metavar="N", type=int, help="that DuckDB may use")
    add("--max-connections", metavar="N", type=int, help="to each database")
    add("-v", "--verbose", action="count", default=0, help="log transfers; twice, their SQL too")
    add = command.add_argument_group("optimizer").add_argument
    add("--pushdown", choices=("cost", "most", "none"), help="how much work goes to the sources")
    add("--disable-rule", metavar="RULE", action="append", help="may be repeated")
    add("--pin", metavar="[KIND=]ENGINE", action="append", help="run work, or one kind, there")


def _add_pairs(add: Callable[..., object], short: str, long: str, form: str, summary: str) -> None:
    def pair(text: str) -> tuple[str, str]:
        name, equals, value = text.partition("=")
        if not equals or not re.fullmatch(r"[^:/]+", name):
            raise ArgumentTypeError(f"expected {form}")  # the text may hold a password
        return name, value

    add(
        short,
        long,
        metavar=form,
        type=pair,
        action="append",
        default=[],
        help=f"{summary}; may be repeated",
    )


def count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError("expected a whole number")
    return int(text)
