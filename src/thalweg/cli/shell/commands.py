"""The shell's own commands, under DuckDB's names and psql's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from thalweg.binder.parsing.tokens import split, tokens
from thalweg.cli.arguments import FORMATS
from thalweg.cli.opening import read_text
from thalweg.cli.printing import Printer
from thalweg.errors import Error
from thalweg.secrecy import HIDDEN, is_harmless, shown
from thalweg.session.config.options import nearest
from thalweg.session.sql_text.secret_spans import without_secrets

_QUIT = (".quit", ".exit", "\\q", "quit", "exit")
_HELP = """\
Beside queries: SHOW TABLES, DESCRIBE, EXPLAIN [ANALYZE], ATTACH, DETACH, SET TimeZone,
CREATE [TEMP] TABLE, CREATE VIEW, CREATE MACRO, INSERT, UPDATE, DELETE, DROP, COPY,
BEGIN, COMMIT, ROLLBACK.
Tab completes a name, Ctrl-R searches the history, and Ctrl-C cancels a query.
"""


class Command(NamedTuple):
    names: tuple[str, ...]
    argument: str
    summary: str
    action: Callable[[Printer, str], object]


def _help(_: Printer, __: str) -> None:
    print(_HELP)
    for names, argument, summary, _action in COMMANDS:
        print(f"{names[0] + ' ' + argument:30}{' '.join(names[1:]):12}{summary}")
    print(f"{'.quit':30}{_QUIT[2]:12}leave; so does Ctrl-D")


def _tables(printer: Printer, source: str) -> None:
    printer.run(f"SHOW TABLES FROM {source}" if source else "SHOW TABLES")


def _mode(printer: Printer, format: str) -> None:
    if format not in FORMATS:
        raise Error(f"The formats are {', '.join(FORMATS)}")
    printer.format = format


def _max_rows(printer: Printer, count: str) -> None:
    if not count.isdecimal():
        raise Error("Give a whole number of rows, or 0 for all")
    printer.max_rows = int(count)


def _timer(printer: Printer, state: str) -> None:
    if state not in ("", "on", "off"):
        raise Error("Say on or off")
    printer.timing = state == "on" if state else not printer.timing
    print(f"Timing is {'on' if printer.timing else 'off'}")


def _read(printer: Printer, path: str) -> None:
    if not path:
        raise Error("Name a file")
    printer.run(read_text(path.strip("'\"")))


COMMANDS = (
    Command((".tables", "\\dt"), "[SOURCE]", "list tables and views", _tables),
    Command((".schema", "\\d"), "TABLE", "list its columns", lambda p, t: p.run(f"DESCRIBE {t}")),
    Command((".databases", "\\l"), "", "list the sources", lambda p, _: p.run("SHOW DATABASES")),
    Command((".mode",), "|".join(FORMATS), "choose how rows are printed", _mode),
    Command((".maxrows",), "N", "rows that a table shows, or 0 for all", _max_rows),
    Command((".timer", "\\timing"), "[on|off]", "report time and rows moved", _timer),
    Command((".read", "\\i"), "FILE", "run a file of SQL", _read),
    Command((".help", "\\?", "help"), "", "show this", _help),
)
_ACTIONS = {name: command.action for command in COMMANDS for name in command.names}
NAMES = (*_ACTIONS, *_QUIT)


def is_command(line: str) -> bool:
    return line.lstrip().startswith((".", "\\")) or line.strip(" ;\r\n").lower() in NAMES


def is_complete(text: str) -> bool:
    """Whether Enter should run it, where it would otherwise begin a new line."""
    pieces = list(_pieces(text))
    return not pieces or is_command(pieces[-1]) or _is_closed(pieces[-1])


def run_script(text: str, printer: Printer) -> bool:
    """Run statements and commands. Gives whether to go on."""
    for piece in _pieces(text):
        if is_command(piece):
            name, _, argument = piece.strip().rstrip(";").partition(" ")
            if name.lower() in _QUIT:
                return False
            if name.lower() not in _ACTIONS:
                raise Error(f"There is no command {shown(name)}. {nearest(name, NAMES)}")
            _ACTIONS[name.lower()](printer, argument.strip())
        elif split(piece):
            printer.run(piece)
    return True


def for_history(text: str) -> str:
    """What was typed, without the parts that may hold a secret."""
    return "".join(
        _command_for_history(piece) if is_command(piece) else without_secrets(piece)
        for piece in _pieces(text)
    )


def _command_for_history(line: str) -> str:
    name, _, argument = line.strip().rstrip(";").partition(" ")
    if name.lower() in NAMES and is_harmless(argument.strip().strip("'\"")):
        return line
    ending = "\n" if line.endswith("\n") else ""
    return f"{shown(name)} {HIDDEN}{ending}" if argument else f"{shown(name)}{ending}"


def _pieces(text: str) -> Iterator[str]:
    """A command takes a line, and stands only between statements."""
    sql = ""
    for line in text.splitlines(keepends=True):
        if is_command(line) and _is_closed(sql):
            yield from filter(None, (sql, line))
            sql = ""
        else:
            sql += line
    if sql:
        yield sql


def _is_closed(sql: str) -> bool:
    found = list(tokens(sql))
    if found and found[-1].text.startswith("/*") and not found[-1].text.endswith("*/"):
        return False
    code = [token.text for token in found if token.kind != "comment"]
    return not code or code[-1] == ";"
