"""A server that is too old is refused by name, before its catalog can fail."""

import psycopg
import pytest

import thalweg


@pytest.mark.parametrize(("number", "major"), [(110022, 11), (90624, 9)])
def test_an_old_server_is_refused(postgres, connect, monkeypatch, number, major):
    monkeypatch.setattr(psycopg.ConnectionInfo, "server_version", number)
    with pytest.raises(thalweg.SourceError, match=f"src runs PostgreSQL {major}; 12 or later"):
        connect(postgres.url).sql("FROM src.t").fetchall()


def test_the_oldest_server_is_accepted(postgres, connect, monkeypatch):
    postgres.execute("CREATE TABLE t AS SELECT 7")
    monkeypatch.setattr(psycopg.ConnectionInfo, "server_version", 120000)
    assert connect(postgres.url).sql("FROM src.t").fetchall() == [(7,)]
