"""`thalweg explain`."""

from __future__ import annotations

from argparse import Namespace

from thalweg.session.session import connect


def run(given: Namespace) -> None:
    with connect(dict(given.source)) as db:
        print(db.explain(given.sql, analyze=given.analyze))
