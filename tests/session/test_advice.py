"""What a session prints can be used as it is."""

import sqlite3
from contextlib import closing

import pytest

import thalweg


def test_every_listed_name_can_be_queried(db, tmp_path):
    names = ['"Order Details"', '"a.b"', '"group"', '"left"', '"say ""hi"""', '"2025"', "plain"]
    with closing(sqlite3.connect(tmp_path / "n.db")) as database:
        for name in names:
            database.execute(f"CREATE TABLE {name} (n INTEGER)")
            db.sql(f"CREATE TABLE {name} (n INTEGER)")
    db.attach("my n", tmp_path / "n.db")
    assert db.tables("my n") == sorted(f'"my n".{name}' for name in names)
    for name in db.tables():
        db.sql(f"FROM {name} LIMIT 1").fetchall()


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("mssql://me:hunter2@127.0.0.1/shop", "The databases are PostgreSQL"),
        ("jdbc:sqlserver://127.0.0.1;password=hunter2", "The databases are PostgreSQL"),
        ("http://127.0.0.1/a.csv?key=hunter2", "Download the file"),
    ],
)
def test_a_url_that_nothing_opens(db, url, advice):
    with pytest.raises(thalweg.Error, match=advice) as raised:
        db.attach("s", url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("function", ["delta_scan", "iceberg_scan", "read_xlsx", "st_read"])
def test_no_error_advises_installing_an_extension(db, function):
    with pytest.raises(thalweg.Error, match="loads no extensions") as raised:
        db.sql(f"FROM {function}('t')").fetchall()
    assert "INSTALL" not in str(raised.value)
