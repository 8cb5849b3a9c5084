"""`thalweg query`."""

from __future__ import annotations

import sys
from argparse import Namespace

from thalweg.session.formats import TEXT_FORMATS
from thalweg.session.session import connect


def run(given: Namespace) -> None:
    with connect(dict(given.source)) as db, db.sql(given.sql) as result:
        if given.format == "table":
            sys.stdout.writelines(f"{line}\n" for line in result.grid(None).lines())
        else:
            sys.stdout.writelines(TEXT_FORMATS[given.format](result))
