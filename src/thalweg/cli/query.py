"""`thalweg query`."""

from __future__ import annotations

import sys
from argparse import Namespace

from thalweg.cli.opening import open_session, read_sql
from thalweg.cli.printing import Printer
from thalweg.cli.progress import Progress
from thalweg.errors import Error
from thalweg.secrecy import shown
from thalweg.session.output.display import counted
from thalweg.session.output.export import require_format
from thalweg.terminal import printable


def run(given: Namespace) -> None:
    sql, parameters = read_sql(given), dict(given.param) or None
    if given.output is not None:
        require_format(given.output, given.format)
    with open_session(given) as db:
        if given.output is None:
            Printer(db, given.format or "table", given.max_rows, given.stats).run(sql, parameters)
            return
        with Progress(db) as progress, db.sql(sql, parameters) as result:
            if not result.has_rows:
                raise Error(f"The last statement gives no rows to write to {shown(given.output)}")
            rows = result.write(given.output, given.format)
    if sys.stderr.isatty():
        print(f"Wrote {counted(rows)} to {printable(given.output)}", file=sys.stderr)
    if given.stats:
        print(progress.summary(result.stats), file=sys.stderr)
