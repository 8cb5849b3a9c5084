"""The testbed's databases hold what they were given, and their readers cannot write."""

import datetime as dt
from decimal import Decimal

import psycopg
import pyarrow as pa
import pymysql
import pytest

from testbed.databases import READER, READER_PASSWORD
from testbed.servers import MySqlServer, PostgresServer

TEXTS = ["", "NULL", None, 'a,"b"\\n\n\\', "é😀 ", "\\N"]


@pytest.mark.parametrize("engine", ["postgres", "mysql", "sqlite"])
def test_load_keeps_values(engine, request):
    database = request.getfixturevalue(engine)
    table = pa.table(
        {
            "id": range(6),
            "Odd name": TEXTS,
            "flag": [True, False, None] * 2,
            "data": [b"\x00\xff", b"", None] * 2,
            "price": [Decimal("1.25"), None, Decimal("-3.50")] * 2,
            "day": [dt.date(2020, 2, 29)] * 6,
        }
    )
    database.load("t", table, primary_key=["id"], indexes=["day", ["flag", "price"]])
    rows = database.execute("SELECT * FROM t ORDER BY id")
    assert [row[:-1] for row in rows] == [tuple(row.values())[:-1] for row in table.to_pylist()]
    assert {str(row[-1]) for row in rows} == {"2020-02-29"}


def test_postgres_reader_only_reads(postgres):
    postgres.execute("CREATE SCHEMA later; CREATE TABLE later.t AS SELECT 1 AS x")
    with psycopg.connect(postgres.url, autocommit=True) as reader:
        assert reader.execute("SELECT x FROM later.t").fetchall() == [(1,)]
        for write in ["DELETE FROM later.t", "CREATE TABLE u ()", "CREATE TEMP TABLE u ()"]:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                reader.execute(write)


def test_mysql_reader_only_reads(mysql):
    mysql.execute("CREATE TABLE t AS SELECT 1 AS x")
    account = {"user": READER, "password": READER_PASSWORD, "database": mysql.name}
    with pymysql.connect(host="127.0.0.1", port=mysql.port, **account) as reader:
        assert reader.cursor().execute("SELECT x FROM t") == 1
        for write in ["DELETE FROM t", "CREATE TEMPORARY TABLE u (x INT)"]:
            with pytest.raises(pymysql.OperationalError, match="denied"):
                reader.cursor().execute(write)


@pytest.mark.usefixtures("postgres_server", "mysql_server")
@pytest.mark.parametrize("server_class", [PostgresServer, MySqlServer])
def test_server_restarts_with_its_data(server_class):
    with server_class() as server:
        database = server.create_database()
        database.execute("CREATE TABLE t AS SELECT 1 AS x")
        for end in [server.stop, server.kill]:
            end()
            with pytest.raises((psycopg.OperationalError, pymysql.OperationalError)):
                database.execute("SELECT 1")
            server.start()
            assert database.execute("SELECT x FROM t") == [(1,)]
    assert not server.folder.exists()
