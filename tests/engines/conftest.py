"""Fixtures for the tests of several engines."""

from contextlib import ExitStack

import pytest

import thalweg


@pytest.fixture
def connect():
    """Opens a session in which a source is `src`, and pushes to it all that it can run."""
    with ExitStack() as sessions:

        def connect(url, *, session=None, **options):
            chosen = {"pushdown": "most", "time_zone": "UTC", **(session or {})}
            db = sessions.enter_context(thalweg.connect(**chosen))
            db.attach("src", url, **options)
            return db

        yield connect
